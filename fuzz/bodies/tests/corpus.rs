//! Replays the committed corpus, without libFuzzer.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use ferrolane_core::wire::Header;
use ferrolane_fuzz_bodies as bodies;

fn inputs(target: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus").join(target);
    let files = fs::read_dir(folder).expect("the target has a corpus");
    let inputs: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(!inputs.is_empty(), "the corpus of {target} is empty");
    inputs
}

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            inputs(stringify!($target)).iter().for_each(|input| bodies::$target(input));
        }
    )*};
}

replay!(address, config, frame, key, ring, serial, worker);

#[test]
fn the_corpus_reaches_every_type_of_frame() {
    let is_frame = |&code: &u8| Header::parse(&[&[code][..], &[0; 99]].concat()).is_some();
    let all: BTreeSet<u8> = (0..=u8::MAX).filter(is_frame).collect();
    assert_eq!(BTreeSet::from(bodies::FRAME_CODES), all);
    let frames = inputs("frame").into_iter().filter(|input| Header::parse(input).is_some());
    assert_eq!(frames.map(|input| input[0]).collect::<BTreeSet<u8>>(), all);
    let handled = inputs("worker").into_iter().flat_map(|input| bodies::frames_handled(&input));
    assert_eq!(handled.collect::<BTreeSet<u8>>(), all);
}

#[test]
fn the_corpus_has_keys_that_parse() {
    assert!(inputs("key").iter().filter(|input| bodies::uses_key(input)).count() >= 4);
}
