//! From assignments to a `Config`: which one wins, and what to say about the rest.

use super::machine::Machine;
use super::sources::{self, Assignment, Source};
use super::{Config, settings, spelling, stock};

/// The configuration and the warnings about it, or the first error.
///
/// Later sources override earlier ones, and a name with the prefix overrides one without.
pub fn resolve(
    sources: &[&Source],
    prefix: Option<&str>,
    machine: fn() -> &'static Machine,
) -> Result<(Config, Vec<String>), String> {
    let prefix = prefix.map(|prefix| prefix.trim().trim_end_matches('_').to_ascii_uppercase());
    let all = || sources.iter().flat_map(|source| &source.assignments).rev();
    let prefixed = all().filter_map(|one| {
        Some((one.name.strip_prefix(prefix.as_deref()?)?.strip_prefix('_')?, one))
    });
    let strongest_first = prefixed.chain(all().map(|one| (one.name.as_str(), one)));

    let mut config = Config::default();
    let mut warnings: Vec<_> = sources.iter().flat_map(|source| source.warnings.clone()).collect();
    let mut decided = Vec::new();
    let mut unknown = Vec::new();
    for (name, assignment) in strongest_first {
        if let Some(setting) = settings::find(name) {
            if !decided.contains(&setting.name) && assignment.applies_on(machine) {
                decided.push(setting.name);
                let Assignment { name, value, .. } = assignment;
                warnings.extend(setting.set(&mut config, value).map_err(|remedy| {
                    format!("{}{name}='{value}' is not valid: {remedy}", assignment.origin())
                })?);
            }
        } else if !stock::knows(name) {
            unknown.push((name, assignment));
        } else if assignment.conditions.is_empty() {
            // Judging a condition reads /proc, which a value without effect is not worth.
            config.inert.entry(name.to_owned()).or_insert_with(|| assignment.value.clone());
        }
    }
    if config.warn_unused {
        let here =
            unknown.into_iter().rev().filter(|(_, assignment)| assignment.applies_on(machine));
        warnings.extend(here.filter_map(|(name, assignment)| unknown_warning(name, assignment)));
    }
    Ok((config, warnings))
}

/// `name` is that of the assignment without the consumer's prefix.
fn unknown_warning(name: &str, assignment: &Assignment) -> Option<String> {
    let hint = if name.starts_with("UCX_") {
        spelling::hint(name)
    } else if sources::is_ours(name) {
        // Build and test scripts use this name space too, so only a near miss counts.
        format!("did you mean {}?", spelling::nearest_variable(name)?)
    } else if assignment.place.is_some() && !name.contains("UCX_") && !name.contains("FERROLANE_") {
        spelling::hint(&format!("UCX_{name}"))
    } else {
        // It has the prefix of another consumer.
        return None;
    };
    Some(format!(
        "{}{} is not a setting and is ignored; {hint} (UCX_WARN_UNUSED_ENV_VARS=n hides this)",
        assignment.origin(),
        assignment.name
    ))
}
