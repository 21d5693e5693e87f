//! The source of `docs/configuration.md`.

use super::settings;

/// The manual's page on configuration, with its table made from the one that the parser uses.
pub fn manual() -> String {
    let rows = settings::ALL.iter().map(|setting| {
        let default = match setting.default {
            "" => "empty".to_owned(),
            default => format!("`{default}`"),
        };
        format!("| `{}` | {default} | {} | {} |\n", setting.name, setting.syntax, setting.help)
    });
    include_str!("manual.md").replace("{settings}\n", &rows.collect::<String>())
}
