//! The syntax of `ucx.conf`.

use super::machine::{Condition, Fact};
use super::sources::{Assignment, Source};
use super::value;

/// The assignments in a file's text. `path` is only used in messages.
///
/// A line that makes no sense is skipped with a warning, so that one slip in a site's file does
/// not stop every job.
pub fn parse(bytes: &[u8], path: &str) -> Source {
    let mut source = Source::default();
    if bytes.contains(&0) {
        source.warnings.push(format!("{path} is ignored: it is not UTF-8 text; save it as UTF-8"));
        return source;
    }
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut conditions = Vec::new();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        // A byte-order mark starts any line at which two files were joined.
        let line = without_comment(line.trim_start_matches('\u{feff}')).trim();
        let place = || format!("{path}, line {}", index + 1);
        if line.is_empty() {
            continue;
        }
        if line.starts_with('[') && line.contains(']') {
            conditions.clear();
            continue;
        }
        let (name, value) = line.split_once(['=', ':']).unwrap_or_default();
        let (name, value) = (value::unquote(name), value::unquote(value).to_owned());
        if let Some(fact) = Fact::named(name) {
            conditions.push(Condition { fact, pattern: value });
        } else if let Some(name) = variable(name) {
            let (place, conditions) = (Some(place()), conditions.clone());
            source.assignments.push(Assignment { name, value, place, conditions });
        } else {
            let remedy = "write NAME=value, [section] or # comment";
            source.warnings.push(format!("{}: '{line}' is ignored; {remedy}", place()));
        }
    }
    source
}

/// A comment starts a line or follows a space, so a value such as `log#1` stays whole.
fn without_comment(line: &str) -> &str {
    let starts_comment =
        |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let start = line.match_indices(['#', ';']).map(|(at, _)| at).find(starts_comment);
    &line[..start.unwrap_or(line.len())]
}

/// The variable that the left side names. Lines pasted from a shell script keep their `export`.
fn variable(left: &str) -> Option<String> {
    let name = match left.split_once(char::is_whitespace) {
        Some(("export", name)) => name.trim_start(),
        _ => left,
    };
    let is_name = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    is_name.then(|| name.to_ascii_uppercase())
}
