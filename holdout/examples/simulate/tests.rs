//! The short version: wide margins, so that each experiment ends within a few hundred jobs.

use holdgate_holdout::Rules;
use holdgate_holdout::Verdict::{Adopt, RejectQuality};

use crate::judge::Judge;
use crate::scenarios::{
    LENIENT, badly_estimated, base, cut_off_by_cap, failures_come_late, refusing,
    silence_is_success, with_judge,
};
use crate::tally::Tally;
use crate::watch::{Change, Watch};
use crate::world::{Design, World};

const MARGIN: f64 = 0.2;

fn short(drop: f64) -> World {
    World { rules: Rules::new(MARGIN, 0.2, 1), drop, ..base() }
}

/// Asserts that holdgate keeps to alpha within two standard errors, and that peeking breaks the
/// z-test, which shows that the scenario could have caught a rule that does not.
fn assert_rarely_adopts(world: &World, runs: u64) {
    let [ours, plain] = Tally::of(world, runs).map(|tally| tally.share(&[Adopt]));
    let alpha = world.rules.alpha;
    let most = alpha + 2.0 * (alpha * (1.0 - alpha) / runs as f64).sqrt();
    assert!(ours <= most && plain > most, "holdgate {ours}, z-test {plain}, allowed {most}");
}

#[test]
fn a_candidate_one_margin_worse_is_rarely_adopted() {
    assert_rarely_adopts(&short(MARGIN), 800);
}

#[test]
fn nor_is_it_when_paired_or_by_user() {
    assert_rarely_adopts(
        &World { design: Design::Paired { discordant: 0.3 }, ..short(MARGIN) },
        100,
    );
    assert_rarely_adopts(&World { design: Design::Users, ..short(MARGIN) }, 100);
}

#[test]
fn neither_a_cap_nor_late_failures_hide_it() {
    assert_rarely_adopts(&cut_off_by_cap(short(MARGIN)), 200);
    assert_rarely_adopts(&failures_come_late(short(MARGIN)), 200);
}

#[test]
fn sparse_feedback_hides_it_only_where_the_margin_is_not_scaled() {
    let world = silence_is_success(short(MARGIN), 0.08);
    assert_rarely_adopts(&world, 200);
    let rules = Rules { margin: MARGIN, max_units: Some(10_000), ..world.rules.clone() };
    let unscaled = World { rules, ..world };
    assert!(Tally::of(&unscaled, 40)[0].share(&[Adopt]) >= 0.9);
}

#[test]
fn control_s_answers_hide_refusals_only_where_they_count_for_the_candidate() {
    let world = refusing(short(0.0));
    assert_rarely_adopts(&world, 400);
    assert!(Tally::of(&World { hides_refusals: true, ..world }, 40)[0].share(&[Adopt]) >= 0.9);
}

#[test]
fn estimates_off_by_half_do_not_fake_a_saving() {
    assert_rarely_adopts(&badly_estimated(World { saving: 0.2, ..short(0.0) }), 100);
}

#[test]
fn a_lenient_judge_fools_the_verdict_only_when_trusted() {
    let world = with_judge(short(MARGIN), Judge { false_accepts: [0.1, 0.6], ..LENIENT }, 0.3);
    assert_rarely_adopts(&world, 400);
    assert!(Tally::of(&world.trusting_its_judge(), 60)[0].share(&[Adopt]) >= 0.9);
}

#[test]
fn an_audited_judge_saves_human_labels() {
    let world = with_judge(World { rules: Rules::new(0.1, 0.2, 1), ..base() }, LENIENT, 0.2);
    let [[with_judge, _], [alone, _]] =
        [&world, &world.with_people_alone()].map(|world| Tally::of(world, 60));
    let labels = [with_judge.mean(|ending| ending.audited), alone.mean(|ending| ending.jobs)];
    assert!(with_judge.share(&[Adopt]) >= 0.95 && 4 * labels[0] < 3 * labels[1], "{labels:?}");
}

#[test]
fn a_good_candidate_is_adopted_and_a_bad_one_rejected() {
    assert!(Tally::of(&short(0.0), 60)[0].share(&[Adopt]) >= 0.95);
    assert!(Tally::of(&short(2.0 * MARGIN), 60)[0].share(&[RejectQuality]) >= 0.95);
}

#[test]
fn the_monitor_rolls_back_on_harm_and_not_by_chance() {
    let [ours, plain] = Watch::of(&base(), 10_000, Change::NONE, 40).unwrap();
    assert!(ours.share() <= 0.05 && plain.share() > 0.05, "{} {}", ours.share(), plain.share());
    let [ours, _] = Watch::of(&base(), 10_000, Change { after: 4000, drop: 0.4 }, 10).unwrap();
    assert_eq!(ours.share(), 1.0);
}
