//! `docs/wire.md` against the code that it describes.
#![cfg(not(loom))]

use std::collections::BTreeSet;

use ferrolane_core::wire::{
    Address, ENVELOPE, Handshake, Header, PackedKey, TransportKey, VERSION,
};

const PAGE: &str = include_str!("../../docs/wire.md");
const FRAMES: &str = include_str!("../src/wire/frame.rs");
const HANDSHAKES: &str = include_str!("../src/wire/handshake.rs");
const OTHERS: [&str; 3] = [
    include_str!("../src/wire/address.rs"),
    include_str!("../src/wire/fabric.rs"),
    include_str!("../src/wire/key.rs"),
];

/// The cells of the first table under a heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let (_, section) = PAGE.split_once(&format!("# {heading}\n")).expect(heading);
    let is_row = |line: &&str| line.starts_with('|');
    let rows = section.lines().skip_while(|line| !is_row(line)).take_while(is_row).skip(2);
    rows.map(|row| row.split('|').skip(1).map(|c| c.trim_matches([' ', '`'])).collect()).collect()
}

/// Each `HEAD { FIELDS }` inside the uses of a macro, with single spaces and without comments.
fn declared(source: &str, macro_name: &str) -> BTreeSet<(String, String)> {
    let code = source.lines().filter(|line| !line.trim().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    let tidy = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let opening = format!("\n{macro_name}! {{");
    let uses = code.split(&opening).skip(1).filter_map(|rest| rest.split("\n}").next());
    let items = uses.flat_map(|body| body.split('}')).filter_map(|item| {
        let mut parts = item.rsplit('{');
        let fields = tidy(parts.next()?).trim_end_matches(',').to_owned();
        Some((tidy(parts.next()?), fields))
    });
    items.collect()
}

fn coded(headings: &[&str]) -> BTreeSet<(String, String)> {
    let rows = headings.iter().flat_map(|heading| table(heading));
    rows.map(|row| (format!("{} = {}", row[1], row[0]), row[2].to_owned())).collect()
}

#[test]
fn frames_handshakes_and_records_have_the_listed_codes_and_fields() {
    assert_eq!(coded(&["Numbered frames", "Frames of a lane"]), declared(FRAMES, "choice"));
    assert_eq!(coded(&["Handshakes"]), declared(HANDSHAKES, "choice"));
    let sources = OTHERS.into_iter().chain([FRAMES, HANDSHAKES]);
    let records: BTreeSet<_> = sources.flat_map(|source| declared(source, "record")).collect();
    let listed = table("Records").into_iter().map(|row| (row[0].to_owned(), row[1].to_owned()));
    assert_eq!(listed.collect::<BTreeSet<_>>(), records);
}

#[test]
fn the_parser_takes_the_listed_frames_and_numbers_those_that_the_page_does() {
    for (heading, numbered) in [("Numbered frames", true), ("Frames of a lane", false)] {
        let parses = |code: &u32| {
            let frame = [&code.to_le_bytes()[..], &[0; 128]].concat();
            Header::parse(&frame).is_some_and(|(header, _)| header.is_numbered() == numbered)
        };
        let listed: Vec<u32> = table(heading).iter().map(|row| row[0].parse().unwrap()).collect();
        assert_eq!(listed, (0..1024).filter(parses).collect::<Vec<_>>());
    }
}

#[test]
fn the_version_the_envelope_and_the_address_are_as_listed() {
    assert!(PAGE.contains(&format!("This is wire version {VERSION}.")));
    assert!(PAGE.contains(&format!("a length of up to {},", TransportKey::LONGEST)));
    let envelope = table("The envelope");
    for magic in [Address::MAGIC, PackedKey::MAGIC, Handshake::MAGIC] {
        assert!(envelope[0][2].contains(str::from_utf8(&magic).unwrap()));
    }
    let bytes = |rows: &[Vec<&str>], column: usize| -> usize {
        rows.iter().filter_map(|row| row[column].parse::<usize>().ok()).sum()
    };
    assert_eq!(bytes(&envelope, 1), ENVELOPE);
    assert_eq!(ENVELOPE + bytes(&table("A worker's address"), 0), Address::default().pack().len());
}
