//! Finds the groups of a match by trying its choices in order.
//!
//! Automata find a match quickly, but its groups only by a slow step for each byte, unless the pattern never has a
//! choice. This matcher takes a whole literal or run in one step, and seldom has to go back. It remembers nothing of
//! what has failed, so it gives up after work in proportion to how far it has read, and the automata take over.

use super::UNSET;
use super::program::{Program, Step};

/// The steps and bytes that a match may cost: so many for each byte that it has reached, and so many besides.
const WORK_PER_BYTE: usize = 8;
const SPARE_WORK: usize = 256;

/// Keeps the stack small, however long the text.
const MAX_RETREATS: usize = 1024;

#[derive(Default)]
pub(super) struct Backtracker {
    retreats: Vec<Retreat>,
}

/// What to do when the way ahead has failed.
enum Retreat {
    /// Go on from `step` at `at`, and after that at each character before it, back to `earliest`.
    Resume {
        step: usize,
        at: usize,
        earliest: usize,
    },
    Restore {
        slot: usize,
        to: usize,
    },
}

impl Backtracker {
    /// Whether a match begins at `start`, with its groups in `slots`, or `None` on giving up.
    pub(super) fn run(&mut self, program: &Program, text: &str, start: usize, slots: &mut [usize]) -> Option<bool> {
        let bytes = text.as_bytes();
        let mut step = 0;
        let mut at = start;
        let mut furthest = start;
        let mut work = 0;
        self.retreats.clear();
        slots.fill(UNSET);
        loop {
            let current = &program.0[step];
            step += 1;
            work += 1;
            let holds = match current {
                Step::Literal(literal) => {
                    let holds = at + literal.len() <= bytes.len() && literal.starts(&bytes[at..]);
                    at += if holds { literal.len() } else { 0 };
                    holds
                }
                Step::One(class) => {
                    let holds = at < bytes.len() && class.has(bytes[at])?;
                    at = text.ceil_char_boundary(at + 1);
                    holds
                }
                Step::Run(class) => {
                    let len = class.run(&bytes[at..])?;
                    if len > 0 {
                        self.retreat_to(Retreat::Resume { step, at: at + len - 1, earliest: at })?;
                    }
                    at += len;
                    work += len;
                    true
                }
                &Step::Fork(first, second) => {
                    self.retreat_to(Retreat::Resume { step: second, at, earliest: at })?;
                    step = first;
                    true
                }
                &Step::Jump(target) => {
                    step = target;
                    true
                }
                &Step::Save(slot) => {
                    self.retreat_to(Retreat::Restore { slot, to: slots[slot] })?;
                    slots[slot] = at;
                    true
                }
                Step::Start => at == 0,
                Step::End => at == bytes.len(),
                Step::Match => {
                    slots[0] = start;
                    slots[1] = at;
                    return Some(true);
                }
            };
            if holds {
                continue;
            }
            furthest = furthest.max(at);
            if work > SPARE_WORK + WORK_PER_BYTE * (furthest - start) {
                return None;
            }
            let Some(resumed) = self.go_back(text, slots) else { return Some(false) };
            (step, at) = resumed;
        }
    }

    #[inline]
    fn retreat_to(&mut self, retreat: Retreat) -> Option<()> {
        (self.retreats.len() < MAX_RETREATS).then(|| self.retreats.push(retreat))
    }

    /// The step and the position of the latest choice that is still open.
    #[inline]
    fn go_back(&mut self, text: &str, slots: &mut [usize]) -> Option<(usize, usize)> {
        loop {
            match self.retreats.pop()? {
                Retreat::Restore { slot, to } => slots[slot] = to,
                Retreat::Resume { step, at, earliest } => {
                    let at = text.floor_char_boundary(at);
                    if at > earliest {
                        self.retreats.push(Retreat::Resume { step, at: at - 1, earliest });
                    }
                    return Some((step, at));
                }
            }
        }
    }
}
