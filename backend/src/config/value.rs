//! Single values, from text and back. An error is the remedy: what to write instead.

use std::ops::RangeInclusive;
use std::time::Duration;

use ferrolane_core::Level;

pub type Parsed<T> = Result<T, String>;

/// The longest finite time. Deadlines made from it still fit 64 bits of nanoseconds.
pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

const BOOLEANS: &[(&str, bool)] = &[
    ("y", true),
    ("yes", true),
    ("on", true),
    ("1", true),
    ("true", true),
    ("n", false),
    ("no", false),
    ("off", false),
    ("0", false),
    ("false", false),
];

/// Word processors and wikis make the last two of the first two.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

const SIZE_UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

/// In nanoseconds. The first five, largest first, are also used for printing.
const TIME_UNITS: &[(&str, u128)] = &[
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
    ("", 1_000_000_000),
    ("sec", 1_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Strips spaces and one pair of quotes, which launchers and files pass on unremoved.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    let inside = |&(open, close): &(char, char)| text.strip_prefix(open)?.strip_suffix(close);
    QUOTES.iter().find_map(inside).map_or(text, str::trim)
}

/// The items of a list, separated by commas or spaces.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

pub fn is_auto(text: &str) -> bool {
    text.eq_ignore_ascii_case("auto")
}

fn is_inf(text: &str) -> bool {
    text.eq_ignore_ascii_case("inf")
}

pub fn or_auto<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    if is_auto(text) { Ok(None) } else { parse(text).map(Some) }
}

pub fn lookup<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    lookup(text, choices).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("write one of {}", names.join(", "))
    })
}

pub fn show_choice<T: PartialEq>(value: T, choices: &[(&str, T)]) -> String {
    choices.iter().find(|choice| choice.1 == value).map_or("", |choice| choice.0).to_owned()
}

pub fn boolean(text: &str) -> Parsed<bool> {
    lookup(text, BOOLEANS).ok_or_else(|| "write y or n".to_owned())
}

pub fn show_boolean(value: bool) -> String {
    show_choice(value, BOOLEANS)
}

pub fn level(text: &str) -> Parsed<Level> {
    if text.eq_ignore_ascii_case("warning") {
        return Ok(Level::Warn);
    }
    choice(text, &super::LOG_LEVELS)
}

/// A whole number, or `usize::MAX` for `inf`.
pub fn count(text: &str) -> Parsed<usize> {
    if is_inf(text) {
        return Ok(usize::MAX);
    }
    text.parse().map_err(|_| "write a whole number, such as 4".to_owned())
}

/// Bytes, or `usize::MAX` for `inf`. Every unit is a power of 1024.
pub fn size(text: &str) -> Parsed<usize> {
    if is_inf(text) {
        return Ok(usize::MAX);
    }
    let (number, unit) = split_unit(text);
    let unit = unit.to_ascii_uppercase();
    let letter = match unit.strip_suffix("IB") {
        Some(letter) if !letter.is_empty() => letter,
        _ => unit.strip_suffix('B').unwrap_or(&unit),
    };
    let bytes = SIZE_UNITS
        .iter()
        .position(|&known| known == letter)
        .and_then(|power| scale(number, 1 << (10 * power)))
        .ok_or("write a size such as 8192, 8k or 1MB, or inf or auto")?;
    usize::try_from(bytes).map_err(|_| "write a smaller size, or inf".to_owned())
}

pub fn show_size(bytes: usize) -> String {
    match bytes {
        0 => "0".to_owned(),
        usize::MAX => "inf".to_owned(),
        _ => {
            let power = (bytes.trailing_zeros() as usize / 10).min(SIZE_UNITS.len() - 1);
            format!("{}{}", bytes >> (10 * power), SIZE_UNITS[power])
        }
    }
}

/// A time, or `None` for `inf` and anything from a century up. A bare number is seconds.
pub fn time(text: &str) -> Parsed<Option<Duration>> {
    if is_inf(text) {
        return Ok(None);
    }
    let (number, unit) = split_unit(text);
    let nanos = lookup(unit, TIME_UNITS)
        .and_then(|unit| scale(number, unit))
        .ok_or("write a time such as 20s, 500ms or 2m, or inf")?;
    Ok(u64::try_from(nanos).ok().map(Duration::from_nanos).filter(|&time| time < CENTURY))
}

pub fn show_time(time: Option<Duration>) -> String {
    match time.filter(|&time| time < CENTURY).map(|time| time.as_nanos()) {
        None => "inf".to_owned(),
        Some(0) => "0s".to_owned(),
        Some(nanos) => {
            let whole = TIME_UNITS.iter().find(|(_, unit)| nanos % unit == 0);
            let (name, unit) = whole.unwrap_or(&("ns", 1));
            format!("{}{name}", nanos / unit)
        }
    }
}

/// One port or `first-last`. A lone 0 is any port.
pub fn ports(text: &str) -> Parsed<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write a port up to 65535, a rising range such as 40000-40999, or 0".to_owned()),
    }
}

pub fn show_ports(ports: &RangeInclusive<u16>) -> String {
    match (ports.start(), ports.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    }
}

/// The sizes within a host and between hosts: `8k`, `intra:8k,inter:64k` or `8k,inter:64k`.
pub fn thresholds(text: &str) -> Parsed<(Option<usize>, Option<usize>)> {
    const REMEDY: &str = "write a size such as 8k, inf or auto, or two as in intra:8k,inter:64k";
    let [mut both, mut intra, mut inter] = [None; 3];
    for item in text.trim_end_matches(',').split(',') {
        let (key, item) = item.split_once(':').unwrap_or(("", item));
        let slot = match key.trim().to_ascii_lowercase().as_str() {
            "" => &mut both,
            "intra" => &mut intra,
            "inter" => &mut inter,
            _ => return Err(REMEDY.to_owned()),
        };
        // A second size for one slot is most likely a thousands separator, as in 8,192.
        if slot.replace(or_auto(item.trim(), size).map_err(|_| REMEDY)?).is_some() {
            return Err(REMEDY.to_owned());
        }
    }
    Ok((intra.or(both).flatten(), inter.or(both).flatten()))
}

fn split_unit(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    (number.trim_end(), &text[number.len()..])
}

/// `number` times `unit`: exact for whole numbers, and otherwise rounded.
fn scale(number: &str, unit: u128) -> Option<u128> {
    if let Ok(whole) = number.parse::<u64>() {
        return Some(u128::from(whole) * unit);
    }
    let real = number.parse::<f64>().ok().filter(|real| real.is_sign_positive())?;
    // A fraction of the smallest unit is most likely a thousands separator, as in 8.192.
    let splits_atom = unit == 1 && real.fract() != 0.0;
    (!splits_atom).then(|| (real * unit as f64).round() as u128)
}
