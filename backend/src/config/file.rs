//! The syntax of `ucx.conf`.

use super::machine::{Condition, Fact};
use super::sources::{self, Assignment, Source};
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
        for statement in statements(line) {
            let (name, value) = statement.split_once(['=', ':']).unwrap_or_default();
            let (name, value) = (value::unquote(name), value::unquote(value).to_owned());
            if let Some(fact) = Fact::named(name) {
                conditions.push(Condition { fact, pattern: value });
            } else if let Some(name) = variable(name) {
                let (place, conditions) = (Some(place()), conditions.clone());
                source.assignments.push(Assignment { name, value, place, conditions });
            } else {
                let remedy = "write NAME=value, [section] or # comment";
                source.warnings.push(format!("{}: '{statement}' is ignored; {remedy}", place()));
            }
        }
    }
    source
}

/// Where each word of a line starts. A value in quotes is one word.
fn word_starts(line: &str) -> Vec<usize> {
    let (mut starts, mut quoted_until) = (Vec::new(), 0);
    let (mut follows_space, mut follows_equals) = (true, false);
    for (at, character) in line.char_indices() {
        if at < quoted_until {
            continue;
        }
        if character.is_whitespace() {
            follows_space = true;
            continue;
        }
        if follows_space {
            starts.push(at);
        }
        if follows_equals && matches!(character, '"' | '\'') {
            quoted_until = line[at + 1..].find(character).map_or(0, |length| at + length + 2);
        }
        (follows_space, follows_equals) = (false, character == '=');
    }
    starts
}

/// A comment starts a word, so a value such as `log#1` stays whole.
fn without_comment(line: &str) -> &str {
    let start = word_starts(line).into_iter().find(|&at| line[at..].starts_with(['#', ';']));
    &line[..start.unwrap_or(line.len())]
}

/// A line from a shell script may have several assignments, and a semicolon after each.
fn statements(line: &str) -> Vec<&str> {
    let starts_assignment = |text: &str| {
        let text = text.strip_prefix("export ").unwrap_or(text);
        let word = text.split(char::is_whitespace).next().unwrap_or_default();
        sources::is_ours(word) && word.contains('=')
    };
    let first_value = line.find(['=', ':']).unwrap_or(line.len());
    let (mut statements, mut start) = (Vec::new(), 0);
    for at in word_starts(line).into_iter().filter(|&at| at > first_value) {
        if starts_assignment(&line[at..]) && &line[start..at] != "export " {
            statements.push(&line[start..at]);
            start = at;
        }
    }
    statements.push(&line[start..]);
    statements.into_iter().map(|text| text.trim_end().trim_end_matches(';')).collect()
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
