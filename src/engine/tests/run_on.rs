//! `Text` is joined byte for byte, with a warning where two lines become one.

use super::one_key::*;
use super::*;

const A_INTO_B: &str = "a/x k does not end in a newline, so its last line runs into the first line of b/x k";

#[test]
fn whichever_fragment_comes_second_is_warned() {
    let [a, b] = [part("a/x", "a"), part("b/x", "b")];
    for (first, second) in [(a.clone(), b.clone()), (b, a)] {
        let mut sim = merging(json!({}), None);
        assert_clean(&sim.apply(first));
        assert_warned(&sim.apply(second), Code::RunOn, A_INTO_B);
        assert_eq!(out(&sim), Some("ab"));
    }
}

#[test]
fn the_merge_reports_it_across_an_empty_fragment() {
    let mut sim = merging(json!({}), None);
    [part("a/x", "a"), part("a/y", ""), part("b/x", "b\n")].into_iter().for_each(|part| sim.slip(part));
    let advice: Vec<_> = sim.merge().advice.iter().map(Finding::to_string).collect();
    assert_eq!(advice, [format!("a/x k: {A_INTO_B}; end it with one")]);
}

#[test]
fn the_first_content_can_run_on_too() {
    let verdict = merging(json!({}), Some("first")).admit(part("a/x", "a\n"));
    assert_warned(&verdict, Code::RunOn, "the key's starting content does not end in a newline");
}

#[test]
fn a_newline_on_either_side_is_enough() {
    for (a, b) in [("a\n", "b"), ("a", "\nb"), ("a", "\r\nb")] {
        let mut sim = merging(json!({}), None);
        sim.apply(part("a/x", a));
        assert_clean(&sim.apply(part("b/x", b)));
        assert_eq!(sim.merge().advice, []);
    }
}

#[test]
fn a_fragment_does_not_run_into_its_own_earlier_text() {
    let mut sim = merging(json!({}), None);
    sim.apply(part("a/x", "old"));
    assert_clean(&sim.admit(part("a/x", "new")));
}
