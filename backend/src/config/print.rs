//! The text of `ucp_config_print`, which is also a valid `ucx.conf`.

use super::{Config, settings};

const COMMENT_WIDTH: usize = 78;

/// The flags of `ucs_config_print_flags_t`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrintOptions {
    pub values: bool,
    pub header: bool,
    pub help: bool,
    pub hidden: bool,
    pub comment_defaults: bool,
}

impl Config {
    /// With `values` alone, every line is `UCX_NAME=value`. Programs cut the first four
    /// characters off unchecked, so `FERROLANE_*` settings appear only with another option.
    pub fn print(&self, title: &str, options: PrintOptions) -> String {
        let mut text = String::new();
        if options.header {
            text += &format!("#\n# {}\n#\n\n", one_line(title));
        }
        if !options.values {
            return text;
        }
        let is_parsed =
            !(options.header || options.help || options.hidden || options.comment_defaults);
        for setting in settings::ALL.iter().filter(|one| !is_parsed || one.name.starts_with("UCX_"))
        {
            if options.help {
                text +=
                    &format!("#\n{}#\n# syntax:    {}\n#\n", comment(setting.help), setting.syntax);
            }
            let value = one_line(&(setting.show)(self));
            let mark = if options.comment_defaults && value == setting.default { "# " } else { "" };
            let gap = if options.help { "\n" } else { "" };
            text += &format!("{mark}{}={value}\n{gap}", setting.name);
        }
        if options.help && !self.inert.is_empty() {
            text += "#\n# These are set, and have no effect in Ferrolane.\n#\n";
        }
        for (name, value) in &self.inert {
            text += &format!("{}={}\n", one_line(name), one_line(value));
        }
        text
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `text` wrapped into comment lines.
fn comment(text: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < COMMENT_WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("# {word}")),
        }
    }
    lines.join("\n") + "\n"
}
