//! A clock for deciding how old a job is, which a step of the system's clock cannot hurry.
//!
//! Jobs carry the system's time. If that jumps a day ahead, every waiting job looks a day old at
//! once. So a step forward is believed only after it has lasted as long as the age in question.

use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use holdgate_store::lock;

use crate::{FrozenPlan, Micros};

/// Two readings of the clocks differ by less than this unless the system's was set.
const SMALLEST_STEP: Micros = 250_000;
/// A step back that has lasted this long is no glitch, so undoing it is a new step forward.
const LONGEST_DIP: Micros = 3_600_000_000;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
static STEPS: Mutex<Steps> = Mutex::new(Steps::new());

impl FrozenPlan {
    /// Returns the time at which to look at this plan's trials. By this time, a job is
    /// `outcome_window` old, and the test `min_duration` old, only once that long has really
    /// passed.
    pub fn steady_now(&self) -> Micros {
        let least = self.min_duration.map_or(0, |it| it.micros());
        steady_now(self.outcome_window.micros().max(least))
    }
}

/// The present time, less any step forward that the system's clock took within the last `age`.
pub(crate) fn steady_now(age: Micros) -> Micros {
    let mut steps = lock(&STEPS);
    steps.read(ORIGIN.elapsed().as_micros() as Micros, crate::now(), age)
}

struct Steps {
    /// How far the system's clock has stood ahead of the monotonic one, in rising order.
    rising: Vec<Step>,
    /// What `rising` held before the last step back, and until when the clock may return to it.
    interrupted: Option<(Vec<Step>, Micros)>,
}

#[derive(Clone, Copy)]
struct Step {
    /// When it was first seen, by the monotonic clock.
    seen: Micros,
    offset: Micros,
}

impl Steps {
    const fn new() -> Self {
        Self { rising: Vec::new(), interrupted: None }
    }

    fn read(&mut self, monotonic: Micros, system: Micros, age: Micros) -> Micros {
        let offset = system - monotonic;
        let has_returned = |(steps, until): &mut (Vec<Step>, Micros)| {
            monotonic < *until
                && steps.last().is_some_and(|last| (last.offset - offset).abs() <= SMALLEST_STEP)
        };
        if let Some((steps, _)) = self.interrupted.take_if(has_returned) {
            self.rising = steps;
        }
        // A step back can only delay a job, so it is believed at once.
        if let Some(&last) = self.rising.last().filter(|it| offset < it.offset - SMALLEST_STEP) {
            // A jump that was itself brief gets no credit from coming back.
            let lasted = if self.rising.len() > 1 { monotonic - last.seen } else { LONGEST_DIP };
            self.interrupted = Some((self.rising.clone(), monotonic + lasted.min(LONGEST_DIP)));
            self.rising.retain(|step| step.offset <= offset + SMALLEST_STEP);
        }
        if self.rising.last().is_none_or(|last| offset > last.offset + SMALLEST_STEP) {
            self.rising.push(Step { seen: monotonic, offset });
        }
        let doubted = self.rising.windows(2).find(|pair| monotonic - pair[1].seen < age);
        doubted.map_or(system, |pair| monotonic + pair[0].offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DAY;

    const SECOND: Micros = 1_000_000;

    #[test]
    fn a_step_forward_is_believed_once_it_has_lasted_and_a_step_back_at_once() {
        let mut steps = Steps::new();
        for (case, second, system_is_ahead, answer_is_ahead) in [
            ("at the start", 0, 0, 0),
            ("a jump", 10, DAY, 0),
            ("while it lasts", 12, DAY, 0),
            ("after it", 13, 0, 0),
            ("a second jump", 100, DAY, 0),
            ("just short of the age", 159, DAY, 0),
            ("once it has lasted", 160, DAY, DAY),
            ("a step back", 161, -DAY, -DAY),
        ] {
            let at = second * SECOND;
            let answer = steps.read(at, at + system_is_ahead, 60 * SECOND);
            assert_eq!(answer - at, answer_is_ahead, "{case}");
        }
    }

    #[test]
    fn the_return_from_a_brief_step_back_is_believed_at_once() {
        for (dip_seconds, answer_is_ahead) in [(2, 0), (2 * 3600, -DAY)] {
            let mut steps = Steps::new();
            let mut read =
                |at: Micros, system_is_ahead| steps.read(at, at + system_is_ahead, DAY) - at;
            assert_eq!([read(0, 0), read(SECOND, -DAY)], [0, -DAY]);
            assert_eq!(read((1 + dip_seconds) * SECOND, 0), answer_is_ahead, "{dip_seconds}");
        }
    }
}
