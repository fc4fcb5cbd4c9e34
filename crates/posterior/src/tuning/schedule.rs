//! The stages of warm-up, and when each gives way to the next.
//!
//! In the *approach*, chains come in from their starting points, each with a step size of its
//! own. In *fitting* they share one, and the metric is refitted after ever longer windows. In
//! *averaging* the metric is fixed and the step size settles. Unless the user fixes the length
//! of warm-up, the first two last until the ensemble has stopped changing.

use serde::{Deserialize, Serialize};

const ROUND: u64 = 8;
const MIN_ROUNDS: u32 = 2;
const MAX_ROUNDS: u32 = 40;
/// After so many rounds, chains that are still far behind may be replaced.
const PATIENT_ROUNDS: u32 = 12;
const FIRST_WINDOW: u64 = 10;
const MAX_WINDOWS: u32 = 6;
const LADDER_WINDOWS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Approach,
    Fitting,
    Averaging,
    Over,
}

/// Warm-up is cut into *rounds*, each of one stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WarmupSchedule {
    pub stage: Stage,
    /// The steps of this round, and those that remain of it.
    length: u64,
    pub left: u64,
    /// The finished rounds of this stage, and how many of the last in a row were stable.
    rounds: u32,
    #[serde(rename = "calm_rounds")]
    stable_rounds: u32,
    pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Pace {
    /// So many steps remain of cooling. The user may have fixed the steps after it.
    Cooling(u64, Option<u64>),
    /// So many steps remain, of so many in all.
    Fixed(u64, u64),
    /// Windows are this many times their usual length.
    Automatic(u64),
    /// The rungs of a ladder start from the tuning of their neighbours, and need little.
    Ladder,
}

/// What a round has shown of the ensemble.
#[derive(Clone, Copy, Default)]
pub struct RoundResult {
    /// The typical density and the metric are as they were a round ago.
    pub is_stable: bool,
    /// The posterior is so nearly normal that one window fits it.
    pub is_simple: bool,
    pub has_stragglers: bool,
    pub is_rescuing: bool,
}

impl WarmupSchedule {
    pub fn new(cooling: u64, warmup: Option<u64>) -> WarmupSchedule {
        WarmupSchedule::starting(Stage::Approach, Pace::Cooling(cooling, warmup))
    }

    pub fn again(effort: u64) -> WarmupSchedule {
        WarmupSchedule::starting(Stage::Approach, Pace::Automatic(effort))
    }

    pub fn for_new_target() -> WarmupSchedule {
        let mut schedule = WarmupSchedule::starting(Stage::Averaging, Pace::Automatic(1));
        schedule.prolong();
        schedule
    }

    pub fn for_ladder() -> WarmupSchedule {
        WarmupSchedule::starting(Stage::Fitting, Pace::Ladder)
    }

    fn starting(stage: Stage, pace: Pace) -> WarmupSchedule {
        let mut schedule = WarmupSchedule {
            stage,
            length: 0,
            left: 0,
            rounds: 0,
            stable_rounds: 0,
            pace,
        };
        schedule.begin_round();
        schedule
    }

    /// Whether, between two rounds, there is time and cause to try other coordinates. In a long
    /// stage that is so ever more rarely.
    pub fn may_start_afresh(&self) -> bool {
        let has_time = match self.pace {
            Pace::Automatic(_) => true,
            Pace::Fixed(..) => {
                self.stage == Stage::Approach || (self.stage, self.rounds) == (Stage::Fitting, 0)
            }
            Pace::Cooling(..) | Pace::Ladder => false,
        };
        has_time && (self.rounds == 0 || self.rounds.is_power_of_two())
    }

    /// Whether this stage has had the fewest rounds that an approach can take.
    pub fn has_had_rounds(&self) -> bool {
        self.rounds >= MIN_ROUNDS
    }

    pub fn start_afresh(&mut self, effort: u64) {
        if let Pace::Automatic(_) = self.pace {
            *self = WarmupSchedule::again(effort);
        }
    }

    /// Whether the points after the step that has just been counted go towards a metric.
    pub fn pools(&self) -> bool {
        match self.stage {
            Stage::Approach => self.left < self.length.div_ceil(2),
            stage => stage == Stage::Fitting,
        }
    }

    /// Whether the shared step size has had some steps to adapt.
    pub fn is_settled(&self) -> bool {
        match self.stage {
            Stage::Fitting => self.rounds > 0 || 2 * self.left < self.length,
            stage => stage == Stage::Averaging,
        }
    }

    /// Gives the step size time to reach a new target before it is averaged.
    pub fn prolong(&mut self) {
        if let (Stage::Averaging, Pace::Automatic(_)) = (self.stage, self.pace) {
            (self.length, self.left) = (2 * ROUND, 2 * ROUND);
        }
    }

    /// Whether the step size after the step that has just been counted goes into its average.
    pub fn averages(&self) -> bool {
        self.stage == Stage::Averaging && self.left < ROUND.max(self.length / 2)
    }

    /// Whether most chains have reached the typical set, so that outliers can be identified.
    pub fn knows_outliers(&self, result: RoundResult) -> bool {
        result.is_stable || self.rounds >= PATIENT_ROUNDS || self.stage == Stage::Fitting
    }

    /// Whether slow chains are looked for. One found during fitting returns warm-up to the
    /// approach.
    pub fn monitors_slow_chains(&self) -> bool {
        matches!(
            (self.stage, self.pace),
            (Stage::Approach, _) | (Stage::Fitting, Pace::Automatic(_))
        )
    }

    /// Whether chains that are far behind may be replaced as this round ends.
    pub fn replaces(&self, result: RoundResult) -> bool {
        let has_waited = match self.pace {
            Pace::Fixed(left, all) => 4 * left <= 3 * all,
            Pace::Automatic(_) => {
                (result.is_stable && self.stable_rounds > 0) || self.rounds >= PATIENT_ROUNDS
            }
            Pace::Cooling(..) | Pace::Ladder => false,
        };
        self.stage == Stage::Approach && has_waited
    }

    pub fn end_round(&mut self, result: RoundResult) {
        let has_arrived = result.is_stable
            && !result.is_rescuing
            && (!result.has_stragglers || self.replaces(result));
        self.rounds += 1;
        self.stable_rounds = (self.stable_rounds + 1) * u32::from(result.is_stable);
        let rounds = self.rounds;
        let is_over = match (self.stage, self.pace) {
            (_, Pace::Cooling(..) | Pace::Fixed(..)) => false,
            (Stage::Approach, _) => (has_arrived && rounds >= MIN_ROUNDS) || rounds == MAX_ROUNDS,
            (Stage::Fitting, Pace::Ladder) => rounds == LADDER_WINDOWS,
            (Stage::Fitting, _) => {
                (result.is_stable && (result.is_simple || rounds > 2)) || rounds == MAX_WINDOWS
            }
            _ => true,
        };
        if self.stage == Stage::Fitting && result.is_rescuing {
            self.enter(Stage::Approach);
        } else if is_over {
            self.enter(match self.stage {
                Stage::Approach => Stage::Fitting,
                Stage::Fitting => Stage::Averaging,
                _ => Stage::Over,
            });
        }
        self.begin_round();
    }

    fn enter(&mut self, stage: Stage) {
        if stage != self.stage {
            (self.stage, self.rounds, self.stable_rounds) = (stage, 0, 0);
        }
    }

    fn begin_round(&mut self) {
        if let Pace::Cooling(0, warmup) = self.pace {
            self.pace = warmup.map_or(Pace::Automatic(1), |all| Pace::Fixed(all, all));
            (self.rounds, self.stable_rounds) = (0, 0);
        }
        self.length = match self.pace {
            Pace::Cooling(left, warmup) => {
                self.pace = Pace::Cooling(left.saturating_sub(ROUND), warmup);
                left.min(ROUND)
            }
            Pace::Fixed(left, all) => {
                // Each part ends when this percentage of warm-up remains.
                let parts = [
                    (Stage::Approach, 50),
                    (Stage::Fitting, 42),
                    (Stage::Fitting, 30),
                    (Stage::Fitting, 10),
                    (Stage::Averaging, 0),
                ];
                let ends = parts.map(|(stage, share)| (stage, all * share / 100));
                let next = ends.into_iter().find(|&(_, end)| end < left);
                let (stage, end) = next.unwrap_or((Stage::Over, 0));
                self.enter(stage);
                let length = (left - end).min(if stage == Stage::Approach { ROUND } else { all });
                self.pace = Pace::Fixed(left - length, all);
                length
            }
            _ if self.stage == Stage::Over => 0,
            Pace::Automatic(effort) if self.stage == Stage::Fitting => {
                effort * FIRST_WINDOW * 3u64.pow(self.rounds) / 2u64.pow(self.rounds)
            }
            Pace::Automatic(_) | Pace::Ladder => ROUND,
        };
        self.left = self.length;
    }
}
