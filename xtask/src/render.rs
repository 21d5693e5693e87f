//! Has cbindgen write one header, and gives its types the spellings that C programs know.

use std::{env, fs, process};

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use quote::quote;
use syn::Item;

use crate::Result;
use crate::declarations::name;
use crate::layout::Header;

/// Rust's names for types that are declared elsewhere in C.
const FOREIGN_TYPES: [(&str, &str); 6] = [
    ("ucg_group_member_distance_t", "enum ucg_group_member_distance"),
    ("Status", "ucs_status_t"),
    ("Name", "char *"),
    ("sockaddr", "struct sockaddr"),
    ("sockaddr_storage", "ucs_sockaddr_storage_t"),
    ("socklen_t", "ucs_socklen_t"),
];

pub fn header(header: &Header, items: &[Item]) -> Result<String> {
    let mut body = fold_comments(&run_cbindgen(items)?).replace(" super_;", " super;");
    for item in items {
        let keyword = match item {
            Item::Struct(_) => "struct",
            Item::Union(_) => "union",
            Item::Enum(_) => "enum",
            _ => continue,
        };
        let name = name(item);
        if name.ends_with("_t") {
            body = make_anonymous(&body, keyword, &name);
        } else if keyword != "enum" {
            body = declare_ahead(body, &format!("{keyword} {name}"));
        }
    }

    body = widen_enums(&body);

    let Header { path, purpose, prologue, epilogue, .. } = header;
    let guard = path.to_uppercase().replace(['/', '.'], "_");
    let sections = [
        &format!("/* {purpose}\n * Written by `make headers` from ffi/src: make changes there. */"),
        &format!("#ifndef {guard}\n#define {guard}"),
        &preprocessor_lines(prologue),
        body.trim(),
        &preprocessor_lines(epilogue),
        "#endif\n",
    ];
    Ok(sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

fn preprocessor_lines(entries: &[&str]) -> String {
    let line = |entry: &&str| {
        if entry.ends_with(".h") { format!("#include <{entry}>") } else { entry.to_string() }
    };
    entries.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn run_cbindgen(items: &[Item]) -> Result<String> {
    let mut config = Config {
        language: Language::C,
        cpp_compat: true,
        no_includes: true,
        usize_is_size_t: true,
        // A typedef for every tag would take names such as `ucp_context` from callers' variables.
        style: Style::Tag,
        documentation_style: DocumentationStyle::Doxy,
        tab_width: 4,
        ..Config::default()
    };
    config.export.include = items.iter().map(name).collect();
    config.export.rename = FOREIGN_TYPES.map(|(rust, c)| (rust.into(), c.into())).into();

    // cbindgen reads only files.
    let source = env::temp_dir().join(format!("ferrolane-header-{}.rs", process::id()));
    fs::write(&source, quote!(#(#items)*).to_string())?;
    let bindings = Builder::new().with_config(config).with_src(&source).generate();
    fs::remove_file(source)?;
    let mut text = Vec::new();
    bindings?.write(&mut text);
    Ok(String::from_utf8(text)?)
}

/// A name that ends in `_t` is a typedef without a tag. C++ mangles it differently from one with.
fn make_anonymous(text: &str, keyword: &str, name: &str) -> String {
    let tagged = format!("{keyword} {name}");
    let Some((before, definition)) = text.split_once(&format!("{tagged} {{")) else {
        return text.into();
    };
    let definition = definition.replacen("\n};", &format!("\n}} {name};"), 1);
    format!("{before}typedef {keyword} {{{definition}").replace(&tagged, name)
}

/// An enumeration with a typedef may be the type of a field, which the library reads as 32 bits.
fn widen_enums(text: &str) -> String {
    let widen = |line: &str| match line.strip_suffix('{') {
        Some(head)
            if head == "typedef enum "
                || head.starts_with("enum ") && text.contains(&format!("typedef {head}")) =>
        {
            line.replacen("enum", "enum UCS_E_WORD", 1)
        }
        _ => line.into(),
    };
    text.lines().map(widen).collect::<Vec<_>>().join("\n")
}

/// Types that point at each other need one of them declared ahead of both.
fn declare_ahead(text: String, tagged: &str) -> String {
    let before_definition =
        text.split_once(&format!("{tagged} {{")).map_or("", |(before, _)| before);
    if before_definition.contains(&format!("{tagged} *")) {
        format!("{tagged};\n\n{}", text.trim_start())
    } else {
        text
    }
}

/// Puts a comment of one short line on one line instead of three.
fn fold_comments(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        if let [.., opening, content] = &mut lines[..]
            && opening.trim() == "/**"
            && line.trim() == "*/"
            && content.len() + "/* */".len() <= 100
        {
            *opening += &format!("{} */", &content.trim_start()[1..]);
            lines.pop();
        } else {
            lines.push(line.into());
        }
    }
    lines.join("\n")
}
