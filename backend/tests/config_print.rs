//! Printed settings and the manual's page.

use std::{env, fs};

use ferrolane::internal::config::{self, Config, PrintOptions};

const VALUES: PrintOptions = PrintOptions {
    values: true,
    header: false,
    help: false,
    hidden: false,
    comment_defaults: false,
};

#[test]
fn the_manual_is_made_from_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, config::manual()).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == config::manual();
    assert!(is_current, "docs/configuration.md is stale; run this test with UPDATE_DOCS=1");
}

#[test]
fn plain_output_is_what_consumers_parse() {
    let mut config = Config::default();
    config.modify("SEG_SIZE", "2M\nsecond line").unwrap();
    let text = config.print("unused", VALUES);
    assert!(text.lines().all(|line| line.starts_with("UCX_") && line.contains('=')), "{text}");
    assert!(text.contains("UCX_TLS=all\n") && text.contains("UCX_SEG_SIZE=2M second line\n"));
}

#[test]
fn each_option_has_its_effect() {
    let mut config = Config::default();
    config.modify("TCP_SNDBUF", "1024k").unwrap();
    let print = |options| config.print("Title", options);
    assert_eq!(print(PrintOptions::default()), "");
    assert_eq!(print(PrintOptions { header: true, ..Default::default() }), "#\n# Title\n#\n\n");
    assert!(print(PrintOptions { hidden: true, ..VALUES }).contains("\nFERROLANE_FAILOVER=n\n"));
    assert!(print(PrintOptions { help: true, ..VALUES }).contains("list\n#\nUCX_TLS=all\n\n"));

    let text = print(PrintOptions { comment_defaults: true, ..VALUES });
    // The settings of the process are whatever the environment of this test makes them.
    let is_of_process = |line: &str| line.contains("_LOG_") || line.contains("_CONFIG_DIR");
    let changed = text.lines().filter(|line| !line.starts_with("# ") && !is_of_process(line));
    assert_eq!(changed.collect::<Vec<_>>(), ["UCX_TCP_SNDBUF=1M"]);
}

/// Any text is refused, or gives settings that are read back unchanged from their printed form.
#[test]
fn printing_and_reading_agree() {
    let pieces: Vec<_> = "0|1|7|64|1024|65535|18446744073709551615|.|.5|e9|k|M|gb|ms|s|h|inf|auto|\
        y|off|-|,|:| |^|*|[0-2]|[|]|intra:|inter:|tcp|sm|all|inet6|inet|cpu|eth|é|\\|="
        .split('|')
        .collect();
    let everything = PrintOptions { header: true, help: true, ..VALUES };
    let listing = Config::default().print("", PrintOptions { hidden: true, ..VALUES });
    let names: Vec<_> = listing.lines().filter_map(|line| Some(line.split_once('=')?.0)).collect();

    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut accepted = 0;
    for _ in 0..10_000 {
        let value: String = (0..=below(4)).map(|_| pieces[below(pieces.len())]).collect();
        let line = format!("{}={value}", names[below(names.len())]);
        if let Ok((config, _)) = Config::parse(line.as_bytes()) {
            let again = Config::parse(config.print("Title", everything).as_bytes());
            assert_eq!(again.map(|(config, _)| config), Ok(config), "{line}");
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "only {accepted} values parsed");
}
