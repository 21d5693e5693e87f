//! The choice of an algorithm for each collective.

use ferrolane_core::coll::{Algorithm, Kind};

use super::value::{self, Parsed};

type Choices = [Option<Algorithm>; Kind::ALL.len()];

pub fn parse(text: &str) -> Parsed<Choices> {
    let mut choices = Choices::default();
    for item in value::items(text).filter(|item| !value::is_auto(item)) {
        let (kind, algorithm) =
            item.split_once(':').ok_or("write collective:algorithm, such as allreduce:ring")?;
        let kind = value::choice(kind, &Kind::ALL.map(|kind| (kind.name(), kind)))
            .map_err(|remedy| format!("before the colon, {remedy}"))?;
        let able = Algorithm::ALL.into_iter().filter(|algorithm| algorithm.plans(kind));
        let names: Vec<_> = able.map(|a| (a.name(), Some(a))).chain([("auto", None)]).collect();
        choices[kind as usize] = value::choice(algorithm, &names)
            .map_err(|remedy| format!("for {}, {remedy}", kind.name()))?;
    }
    Ok(choices)
}

pub fn show(choices: &Choices) -> String {
    let item = |kind: &Kind| Some(format!("{}:{}", kind.name(), choices[*kind as usize]?.name()));
    let items: Vec<_> = Kind::ALL.iter().filter_map(item).collect();
    if items.is_empty() { "auto".to_owned() } else { items.join(",") }
}
