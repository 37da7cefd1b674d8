//! What the checker may still spend. Checking a program has one budget, and each later request of the host another.

use super::Checker;
use crate::limits::{self, TRIAL_STEPS};

/// What a trial gets once many have run out, so that checking stays quick.
const SHORT_TRIAL_STEPS: u64 = TRIAL_STEPS / 200;
/// How many trials may run out in one body before its others are cut short. Other items have no say in this.
const FAILED_TRIALS_IN_BODY: u32 = 25;

pub struct Budget {
    /// The steps of one evaluation.
    pub steps: u64,
    failed_trials: u32,
    constant_scalars: u64,
    /// How many instances there were at the start.
    earlier_instances: usize,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { steps: limits::STEPS, failed_trials: 0, constant_scalars: 0, earlier_instances: 0 }
    }
}

impl Budget {
    /// The steps for a trial in a body in which so many have `failed`.
    pub fn trial_steps(&self, failed: u32) -> u64 {
        let is_short = failed >= FAILED_TRIALS_IN_BODY || self.failed_trials >= limits::FAILED_TRIALS;
        if is_short { SHORT_TRIAL_STEPS } else { TRIAL_STEPS }.min(self.steps)
    }

    pub fn count_failed_trial(&mut self, steps: u64) {
        self.failed_trials += u32::from(steps == TRIAL_STEPS);
    }

    /// After an evaluation that did not end. The program is wrong by now, so the rest of it need not take as long.
    pub fn shorten_evaluations(&mut self) {
        self.steps = limits::STEPS / 500;
    }

    /// Counts the scalars of a constant, and says whether they are within the limit.
    pub fn admits_constant(&mut self, scalars: u64) -> bool {
        self.constant_scalars += scalars;
        self.constant_scalars <= limits::CONSTANT_SCALARS
    }

    /// Whether there may be another instance of a function or type, when there are `made` in all.
    pub fn admits_instances(&self, made: usize) -> bool {
        made.saturating_sub(self.earlier_instances) < limits::INSTANCES
    }

    fn has_run_out(&self, made: usize) -> bool {
        self.steps < limits::STEPS
            || self.failed_trials >= limits::FAILED_TRIALS
            || self.constant_scalars > limits::CONSTANT_SCALARS
            || !self.admits_instances(made)
    }
}

impl Checker {
    pub(crate) fn instance_count(&self) -> usize {
        self.instances.len() + self.types.len() + self.launches.instances.len()
    }

    /// Starts a request of the host. What an earlier one worked out on a spent budget may be wrong, and is dropped.
    pub fn renew_budget(&mut self) {
        if self.budget.has_run_out(self.instance_count()) && self.has_served {
            self.instances.clear();
            self.types.clear();
            self.kernels.clear();
            self.launches.instances.clear();
        }
        self.budget = Budget { earlier_instances: self.instance_count(), ..Budget::default() };
        self.has_served = true;
    }
}

/// Otherwise they would decide what is a constant in this item, and with that its hash.
#[test]
fn trials_that_fail_in_other_items_leave_this_one_its_steps() {
    let mut budget = Budget::default();
    for _ in 0..2 * FAILED_TRIALS_IN_BODY {
        budget.count_failed_trial(budget.trial_steps(0));
    }
    assert_eq!((budget.trial_steps(0), budget.trial_steps(FAILED_TRIALS_IN_BODY)), (TRIAL_STEPS, SHORT_TRIAL_STEPS));
}
