//! A pattern as steps for the [backtracker](super::backtrack).

use std::array;

use regex_syntax::hir::{self, Hir, HirKind, Look, Repetition};

use crate::eval::texts::Literal;

/// Counted repetitions are written out, up to this many steps.
const MAX_STEPS: usize = 256;

pub(super) struct Program(pub(super) Vec<Step>);

pub(super) enum Step {
    Literal(Literal),
    /// One character.
    One(Box<Class>),
    /// As many characters as there are, and then fewer, down to none.
    Run(Box<Class>),
    /// Goes to the first step, and if that fails to the second.
    Fork(usize, usize),
    Jump(usize),
    /// Notes the position as the start or the end of a group.
    Save(usize),
    Start,
    End,
    Match,
}

impl Program {
    /// `None` for a pattern that is left to the automata: a long one, one with word or line boundaries, or one that
    /// repeats what may be empty, on which engines differ.
    pub(super) fn compile(tree: &Hir) -> Option<Self> {
        let mut program = Self(Vec::new());
        program.add(tree)?;
        program.push(Step::Match)?;
        Some(program)
    }

    /// Appends a step, and gives its number.
    fn push(&mut self, step: Step) -> Option<usize> {
        self.0.push(step);
        (self.0.len() <= MAX_STEPS).then(|| self.0.len() - 1)
    }

    /// Leaves room for a step whose target is not yet known.
    fn reserve(&mut self) -> Option<usize> {
        self.push(Step::Match)
    }

    fn add(&mut self, tree: &Hir) -> Option<()> {
        match tree.kind() {
            HirKind::Empty => {}
            HirKind::Literal(literal) => _ = self.push(Step::Literal(Literal::new(&literal.0)))?,
            HirKind::Class(class) => _ = self.push(Step::One(Class::new(class)?))?,
            HirKind::Look(Look::Start) => _ = self.push(Step::Start)?,
            HirKind::Look(Look::End) => _ = self.push(Step::End)?,
            HirKind::Look(_) => return None,
            HirKind::Capture(group) => {
                self.push(Step::Save(2 * group.index as usize))?;
                self.add(&group.sub)?;
                self.push(Step::Save(2 * group.index as usize + 1))?;
            }
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.add(part))?,
            HirKind::Alternation(choices) => self.add_choices(choices)?,
            HirKind::Repetition(repetition) => self.add_repetition(repetition)?,
        }
        Some(())
    }

    fn add_choices(&mut self, choices: &[Hir]) -> Option<()> {
        let (last, others) = choices.split_last()?;
        let mut exits = Vec::new();
        for choice in others {
            let fork = self.reserve()?;
            self.add(choice)?;
            exits.push(self.reserve()?);
            self.0[fork] = Step::Fork(fork + 1, self.0.len());
        }
        self.add(last)?;
        exits.into_iter().for_each(|exit| self.0[exit] = Step::Jump(self.0.len()));
        Some(())
    }

    fn add_repetition(&mut self, &Repetition { min, max, greedy, ref sub }: &Repetition) -> Option<()> {
        if sub.properties().minimum_len()? == 0 && max != Some(1) {
            return None;
        }
        (0..min).try_for_each(|_| self.add(sub))?;
        if let (HirKind::Class(class), None, true) = (sub.kind(), max, greedy) {
            return self.push(Step::Run(Class::new(class)?)).map(drop);
        }
        let mut forks = Vec::new();
        for _ in 0..max.map_or(1, |max| max - min) {
            forks.push(self.reserve()?);
            self.add(sub)?;
        }
        if max.is_none() {
            self.push(Step::Jump(forks[0]))?;
        }
        let exit = self.0.len();
        for fork in forks {
            self.0[fork] = if greedy { Step::Fork(fork + 1, exit) } else { Step::Fork(exit, fork + 1) };
        }
        Some(())
    }
}

/// A set of characters, tested by their bytes.
pub(super) struct Class {
    has: [bool; 256],
    /// Whether it has some characters beyond ASCII but not all, so that their bytes do not tell.
    is_partial: bool,
    /// The one character that it lacks, as `.` and `[^,]` do.
    only_stop: Option<u8>,
}

impl Class {
    fn new(class: &hir::Class) -> Option<Box<Self>> {
        let class = match class {
            hir::Class::Unicode(class) => class.clone(),
            hir::Class::Bytes(class) => class.to_unicode_class()?,
        };
        let ranges = || class.iter().map(|range| range.start()..=range.end());
        let has_all_others = ranges().any(|range| range.contains(&'\u{80}') && range.contains(&char::MAX));
        let has_byte = |byte: u8| {
            if byte.is_ascii() { ranges().any(|range| range.contains(&byte.into())) } else { has_all_others }
        };
        let mut stops = (0..=u8::MAX).filter(|byte| !has_byte(*byte));
        Some(Box::new(Self {
            has: array::from_fn(|byte| has_byte(byte as u8)),
            is_partial: !has_all_others && !class.is_ascii(),
            only_stop: stops.next().filter(|_| stops.next().is_none()),
        }))
    }

    /// Whether the character that starts with `byte` is in the class, if that byte tells.
    #[inline]
    pub(super) fn has(&self, byte: u8) -> Option<bool> {
        (byte.is_ascii() || !self.is_partial).then(|| self.has[usize::from(byte)])
    }

    /// How many bytes at the start of `text` are in the class, if they tell.
    #[inline]
    pub(super) fn run(&self, text: &[u8]) -> Option<usize> {
        let stop = match self.only_stop {
            Some(stop) => memchr::memchr(stop, text),
            None => text.iter().position(|byte| !self.has[usize::from(*byte)]),
        };
        stop.map_or(Some(text.len()), |stop| self.has(text[stop]).map(|_| stop))
    }
}
