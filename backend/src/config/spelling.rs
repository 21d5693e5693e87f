//! The nearest known name to a misspelt one.

use super::{settings, stock};

/// The known variable that `name` most likely stands for. Settings that have an effect win ties.
pub fn nearest_variable(name: &str) -> Option<String> {
    let ours = || settings::ALL.iter().map(|setting| setting.name);
    let other_prefix = ours().find(|known| stem(known) == stem(name));
    if let Some(known) = other_prefix {
        return Some(known.to_owned());
    }
    // Stems are compared, since a long common prefix would make all names look alike.
    let all: Vec<String> = ours().map(str::to_owned).chain(stock::names()).collect();
    let best = nearest(stem(name), all.iter().map(|known| stem(known)))?;
    all.iter().find(|known| stem(known) == best).cloned()
}

/// The remedy for an unknown variable.
pub fn hint(name: &str) -> String {
    match nearest_variable(name) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "docs/configuration.md lists those that exist".to_owned(),
    }
}

/// The first of the closest candidates, if any is close enough to be a slip.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let most_edits = (name.len() / 3).clamp(1, 3);
    known
        .filter(|known| known.len().abs_diff(name.len()) <= most_edits)
        .map(|known| (edits(name.as_bytes(), known.as_bytes()), known))
        .filter(|&(edits, _)| edits <= most_edits)
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, known)| known)
}

fn stem(name: &str) -> &str {
    name.split_once('_').map_or(name, |(_, stem)| stem)
}

/// The fewest insertions, deletions, replacements and swaps of neighbours from `a` to `b`.
fn edits(a: &[u8], b: &[u8]) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    let (mut above, mut two_above) = (row.clone(), row.clone());
    for i in 0..a.len() {
        std::mem::swap(&mut two_above, &mut above);
        std::mem::swap(&mut above, &mut row);
        row[0] = i + 1;
        for j in 0..b.len() {
            let replaced = above[j] + usize::from(a[i] != b[j]);
            row[j + 1] = replaced.min(above[j + 1] + 1).min(row[j] + 1);
            if i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j] {
                row[j + 1] = row[j + 1].min(two_above[j - 1] + 1);
            }
        }
    }
    row[b.len()]
}
