//! Picks out of the Rust sources what C is to see, in a form that cbindgen understands.

use std::fs;
use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::parse::ParseStream;
use syn::{Attribute, Fields, FnArg, Ident, Item, ItemEnum, Pat, Token, Visibility, parse_quote};

use crate::Result;
use crate::layout::{OLDER_CALLS, Source};

pub fn collect(root: &Path, sources: &[Source]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for source in sources {
        let (Source::All(path)
        | Source::One(path, _)
        | Source::CurrentCalls(path)
        | Source::OlderCalls(path)) = source;
        for file in rust_files(&root.join(path))? {
            let declared = read(&file).map_err(|error| format!("{}: {error}", file.display()))?;
            items.extend(declared.into_iter().filter(|item| selects(source, item)));
        }
    }
    Ok(items)
}

pub fn name(item: &Item) -> String {
    match item {
        Item::Const(item) => item.ident.to_string(),
        Item::Enum(item) => item.ident.to_string(),
        Item::Fn(item) => item.sig.ident.to_string(),
        Item::Static(item) => item.ident.to_string(),
        Item::Struct(item) => item.ident.to_string(),
        Item::Type(item) => item.ident.to_string(),
        Item::Union(item) => item.ident.to_string(),
        _ => String::new(),
    }
}

fn selects(source: &Source, item: &Item) -> bool {
    let name = name(item);
    let is_older =
        || OLDER_CALLS.split_whitespace().any(|older| name.strip_prefix("ucp_") == Some(older));
    match source {
        Source::All(_) => true,
        Source::One(_, wanted) => name == *wanted,
        Source::CurrentCalls(_) => {
            matches!(item, Item::Fn(_)) && !is_older() && !name.starts_with("ferrolane_")
        }
        Source::OlderCalls(_) => matches!(item, Item::Fn(_)) && is_older(),
    }
}

/// The file itself, or all those below a folder, in a fixed order.
fn rust_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(rust_files(&entry?.path())?);
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> Result<Vec<Item>> {
    let mut declared = Vec::new();
    for mut item in syn::parse_file(&fs::read_to_string(file)?)?.items {
        let is_for_c = match &mut item {
            Item::Macro(call) if call.mac.path.is_ident("c_enum") => {
                item = Item::Enum(call.mac.parse_body_with(parse_c_enum)?);
                true
            }
            Item::Fn(function) => {
                function.sig.inputs.iter_mut().for_each(drop_underscore);
                is_public(&function.vis) && is_unmangled(&function.attrs)
            }
            Item::Static(data) => is_public(&data.vis) && is_unmangled(&data.attrs),
            Item::Struct(structure) => {
                // Without a `repr`, cbindgen leaves a structure opaque.
                if !matches!(structure.fields, Fields::Named(_)) {
                    structure.attrs.retain(|attribute| !attribute.path().is_ident("repr"));
                }
                is_public(&structure.vis)
            }
            Item::Union(union) => is_public(&union.vis),
            Item::Type(alias) => is_public(&alias.vis),
            Item::Const(constant) => is_public(&constant.vis),
            _ => false,
        };
        if is_for_c {
            declared.push(item);
        }
    }
    Ok(declared)
}

/// Turns the body of a `c_enum!` into the enum that C is to see.
fn parse_c_enum(input: ParseStream) -> syn::Result<ItemEnum> {
    let docs = input.call(Attribute::parse_outer)?;
    input.parse::<Token![pub]>()?;
    input.parse::<Token![enum]>()?;
    let name: Ident = input.parse()?;
    input.parse::<Token![:]>()?;
    input.parse::<syn::Type>()?;
    let constants;
    syn::braced!(constants in input);
    let constants =
        constants.parse_terminated(<syn::Variant as syn::parse::Parse>::parse, Token![,])?;
    Ok(parse_quote!(#(#docs)* #[repr(C)] pub enum #name { #constants }))
}

/// That a function ignores a parameter is no part of its declaration.
fn drop_underscore(parameter: &mut FnArg) {
    if let FnArg::Typed(parameter) = parameter
        && let Pat::Ident(pattern) = &mut *parameter.pat
        && let Ok(name) = syn::parse_str(pattern.ident.to_string().trim_start_matches('_'))
    {
        pattern.ident = name;
    }
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn is_unmangled(attributes: &[Attribute]) -> bool {
    attributes
        .iter()
        .any(|attribute| attribute.meta.to_token_stream().to_string() == "unsafe (no_mangle)")
}
