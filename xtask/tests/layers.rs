//! Holds the modules of the core and the backend to their layers.
//!
//! The check reads the sources as tokens, so it also sees macros and code that this target does not
//! compile. Comments and strings do not count.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// A module may use those in earlier entries. Modules that share an entry may not use each other.
type Layers = [&'static str];

const CORE: &Layers = &[
    "base", "wire", "regions", "shm", "link", "request", "matching", "conn", "proto", "coll",
    "worker", "serial", "bare",
];

const BACKEND: &Layers = &[
    "os",
    "config",
    "log",
    "service",
    "memory",
    "transport",
    "transport::serial transport::shm transport::tcp transport::verbs",
    "transport::dispatch",
    "connect",
    "worker",
    "diag",
    "internal",
    "api",
];

#[test]
fn the_core_and_the_backend_keep_to_their_layers() {
    let mut faults = Vec::new();
    for (folder, layers) in [("core/src", CORE), ("backend/src", BACKEND)] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
        let mut files = Vec::new();
        read_sources(&root, &root, &mut files);
        let found = check(layers, &files).into_iter();
        faults.extend(found.map(|fault| format!("{folder}/{fault}")));
    }
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

fn read_sources(root: &Path, folder: &Path, files: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            read_sources(root, &path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            files.push((name, fs::read_to_string(&path).unwrap()));
        }
    }
}

/// Returns a line for each fault of a crate, given the names and texts of its files.
fn check(layers: &Layers, files: &[(String, String)]) -> Vec<String> {
    let files: Vec<_> = files.iter().map(|(name, text)| (name, tokens(text))).collect();
    let exports = root_exports(&files);
    let mut faults = Vec::new();
    for (name, tokens) in &files {
        let module = module_of(name);
        if module == ["lib"] {
            continue;
        }
        let Some((rank, layer)) = layer_of(layers, &module) else {
            faults.push(format!("{name}:1: `{}` is in no layer", module[0]));
            continue;
        };
        if let ["transport", folder, ..] = module[..]
            && name.matches('/').count() > 1
            && layer == "transport"
        {
            faults.push(format!("{name}:1: `transport::{folder}` is in no layer"));
        }
        for (line, mut path) in paths(layers, &module, tokens) {
            let first = path.first().copied().unwrap_or("*");
            if first == "*" {
                faults.push(format!("{name}:{line}: `{layer}` imports the whole crate"));
                continue;
            }
            if layer_of(layers, &path).is_none()
                && let Some(origin) = exports.get(first).or(exports.get("*"))
            {
                path.splice(..1, origin.iter().copied());
            }
            // What is left without a layer is defined in `lib.rs`, or is reported as a file.
            if let Some((used_rank, used)) = layer_of(layers, &path)
                && used != layer
                && used_rank >= rank
            {
                faults.push(format!("{name}:{line}: `{layer}` may not use `{used}`"));
            }
        }
    }
    for layer in layers.iter().flat_map(|entry| entry.split(' ')) {
        if !files.iter().any(|(name, _)| is_within(&module_of(name), layer)) {
            faults.push(format!("lib.rs:1: the layer `{layer}` has no file"));
        }
    }
    faults.sort();
    faults
}

fn module_of(file: &str) -> Vec<&str> {
    file.trim_end_matches(".rs").split('/').filter(|&part| part != "mod").collect()
}

fn is_within(path: &[&str], module: &str) -> bool {
    path.starts_with(&module.split("::").collect::<Vec<_>>())
}

/// The innermost layer that holds `path`, and its rank.
fn layer_of(layers: &Layers, path: &[&str]) -> Option<(usize, &'static str)> {
    let ranked = layers.iter().enumerate();
    let all = ranked.flat_map(|(rank, entry)| entry.split(' ').map(move |layer| (rank, layer)));
    all.filter(|(_, layer)| is_within(path, layer)).max_by_key(|(_, layer)| layer.len())
}

/// Where each name at the crate's root comes from. A glob import is listed as `*`.
fn root_exports<'a>(files: &'a [(&String, Vec<Token<'a>>)]) -> HashMap<&'a str, Vec<&'a str>> {
    let mut exports = HashMap::new();
    for (name, tokens) in files {
        for (at, &(_, word)) in tokens.iter().enumerate() {
            if word == "use" && *name == "lib.rs" {
                for leaf in use_tree(&mut &tokens[at + 1..], Vec::new()) {
                    exports.insert(leaf.name, leaf.path);
                }
            } else if word == "macro_export" {
                let mut rest = tokens[at..].iter().skip_while(|(_, word)| *word != "!");
                exports.insert(rest.nth(1).unwrap().1, module_of(name));
            }
        }
    }
    exports
}

/// Every path into the crate that a file spells out, from the root, with its line.
fn paths<'a>(
    layers: &Layers,
    file: &[&'a str],
    tokens: &[Token<'a>],
) -> Vec<(usize, Vec<&'a str>)> {
    let (mut module, mut found) = (file.to_vec(), Vec::new());
    // For each open brace, whether it is that of an inline module.
    let mut braces = Vec::new();
    let mut at = 0;
    while let Some(&(_, word)) = tokens.get(at) {
        let before = |distance| at.checked_sub(distance).map_or("", |at: usize| tokens[at].1);
        let next = tokens.get(at + 1).map_or("", |token| token.1);
        let is_child =
            || layer_of(layers, &[&module[..], &[word]].concat()) != layer_of(layers, &module);
        let starts_path = match word {
            "crate" | "super" => next == "::" || next == "as",
            _ => next == "::" && (word == "self" || is_child()),
        };
        if starts_path && before(1) != "::" {
            let mut rest = &tokens[at..];
            let leaves = use_tree(&mut rest, module.clone());
            found.extend(leaves.into_iter().map(|leaf| (leaf.line, leaf.path)));
            at = tokens.len() - rest.len();
            continue;
        }
        if word == "{" {
            braces.push(before(2) == "mod");
            if before(2) == "mod" {
                module.push(before(1));
            }
        } else if word == "}" && braces.pop().expect("braces are balanced") {
            module.pop();
        }
        at += 1;
    }
    found
}

/// An end of a `use` tree or of a plain path, and the name that it binds.
struct Leaf<'a> {
    line: usize,
    path: Vec<&'a str>,
    name: &'a str,
}

/// Consumes one tree, such as `super::{a, b::c as d}`, which starts in the module `path`.
fn use_tree<'a>(tokens: &mut &[Token<'a>], mut path: Vec<&'a str>) -> Vec<Leaf<'a>> {
    loop {
        let (line, word) = *tokens.split_off_first().expect("a path has an end");
        match word {
            "{" => {
                let mut leaves = Vec::new();
                while tokens[0].1 != "}" {
                    if tokens[0].1 == "," {
                        tokens.split_off_first();
                    } else {
                        leaves.extend(use_tree(tokens, path.clone()));
                    }
                }
                tokens.split_off_first();
                return leaves;
            }
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" => {}
            _ => path.push(word),
        }
        let name = match tokens {
            [(_, "::"), (_, next), ..] if *next != "<" => {
                tokens.split_off_first();
                continue;
            }
            [(_, "as"), (_, name), rest @ ..] => {
                *tokens = rest;
                name
            }
            _ => path.last().copied().unwrap_or("*"),
        };
        return vec![Leaf { line, path, name }];
    }
}

/// A line number, and a word, `::` or another single character.
type Token<'a> = (usize, &'a str);

fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let (mut line, mut tokens) = (1, Vec::new());
    while let Some(first) = text.chars().next() {
        let skipped = comment_or_literal(text);
        let length = match (skipped, text.find(|c: char| !c.is_alphanumeric() && c != '_')) {
            (Some(length), _) => length,
            (_, Some(0)) if text.starts_with("::") => 2,
            (_, Some(0)) => first.len_utf8(),
            (_, word) => word.unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        if skipped.is_none() && !first.is_whitespace() {
            tokens.push((line, token));
        }
        line += token.matches('\n').count();
        text = rest;
    }
    tokens
}

/// The length of the comment, string or character at the start of `text`.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| {
        Some(text[from..].find(end).map_or(text.len(), |at| from + at + end.len()))
    };
    if let Some(raw) = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix))
        && let Some(body) = raw.trim_start_matches('#').strip_prefix('"')
    {
        let hashes = &raw[..raw.len() - body.len() - 1];
        return through(text.len() - body.len(), &format!("\"{hashes}"));
    }
    match text.as_bytes() {
        [b'/', b'/', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'\'', b'\\', ..] => through(3, "'"),
        [b'\'', ..] if text.chars().nth(2) == Some('\'') => through(1, "'"),
        [b'"', bytes @ ..] => {
            let mut at = 0;
            while bytes[at] != b'"' {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            Some(at + 2)
        }
        _ => None,
    }
}

/// The faults of a small crate that is in order but for one more file.
fn faults_with(name: &str, text: &str) -> Vec<String> {
    let files = [
        ("lib.rs", "pub use high::{Worker, a::B as Renamed}; pub use low::Status; pub use api::*;"),
        ("low/mod.rs", ""),
        ("transport/mod.rs", "pub mod shm; pub mod tcp;"),
        ("transport/shm/mod.rs", "use super::Link;"),
        ("transport/tcp/mod.rs", "use crate::{Status, low};"),
        ("high.rs", "use crate::transport::{shm, tcp}; #[macro_export] macro_rules! shout {}"),
        ("api.rs", "use crate::Worker;"),
        (name, text),
    ];
    let layers = ["low", "transport", "transport::shm transport::tcp", "high", "api"];
    check(&layers, &files.map(|(name, text)| (name.into(), text.into())))
}

#[test]
fn every_way_to_name_a_later_layer_is_a_fault() {
    for text in [
        "use crate::high::Worker;",
        "use crate::{Status, low::{self, a}, high::{self}};",
        "use crate::Worker;",
        "use crate::Renamed as Other;",
        "use super::super::high::*;",
        "mod inner { use super::super::super::Worker; }",
        "mod inner { fn f() {} } use super::super::Worker;",
        "fn f<'a>(_: &'a u8) { g('\"', '\\'', \"\\\"\", r#\"\"\"#, crate::high::f::<u8>()) }",
        "macro_rules! m { () => { $crate::Worker::new() } }",
        "fn f() { crate::shout!() }",
    ] {
        let faults = faults_with("low/a.rs", &format!("// A comment.\n{text}"));
        assert_eq!(faults, ["low/a.rs:2: `low` may not use `high`"], "{text}");
    }
    let through_glob = faults_with("low/a.rs", "use crate::Context;");
    assert_eq!(through_glob, ["low/a.rs:1: `low` may not use `api`"]);
    for text in ["use crate::*;", "use crate as root;", "use super::super::{self as root};"] {
        assert_eq!(faults_with("low/a.rs", text), ["low/a.rs:1: `low` imports the whole crate"]);
    }
}

#[test]
fn a_transport_may_not_name_another() {
    for text in ["use crate::transport::shm::Link;", "use super::super::{Link, shm};"] {
        assert_eq!(
            faults_with("transport/tcp/a.rs", text),
            ["transport/tcp/a.rs:1: `transport::tcp` may not use `transport::shm`"]
        );
    }
    // Otherwise their common module could pass one on to the other.
    assert_eq!(
        faults_with("transport/mod.rs", "pub use shm::Link;"),
        ["transport/mod.rs:1: `transport` may not use `transport::shm`"]
    );
}

#[test]
fn the_layers_and_the_files_must_agree() {
    assert_eq!(faults_with("new.rs", ""), ["new.rs:1: `new` is in no layer"]);
    let transport = faults_with("transport/ud/mod.rs", "");
    assert_eq!(transport, ["transport/ud/mod.rs:1: `transport::ud` is in no layer"]);
    assert_eq!(check(&["gone"], &[]), ["lib.rs:1: the layer `gone` has no file"]);
}

#[test]
fn comments_strings_and_a_module_of_the_same_name_are_no_fault() {
    let text = "/// [`crate::Worker`]\npub(crate) const A: &str = \"crate::high\"; /* crate::api */
        use super::high; mod tests { use super::super::*; }";
    assert_eq!(faults_with("low/a.rs", text), [""; 0]);
}
