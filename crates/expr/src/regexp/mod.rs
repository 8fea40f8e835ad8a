//! Regular expressions, with the syntax and the matches of the `regex` crate.

mod backtrack;
mod program;
mod template;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use regex_automata::util::captures::Captures;
use regex_automata::util::pool::{Pool, PoolGuard};
use regex_automata::util::{iter, syntax};
use regex_automata::{Input, PatternID, meta};
use regex_syntax::hir::Look;

use backtrack::Backtracker;
use program::Program;
pub(crate) use template::Template;

type NewCache = Box<dyn Fn() -> meta::Cache + Send + Sync>;

/// A compiled pattern, which threads share.
pub(crate) struct Regex {
    pattern: String,
    ignores_case: bool,
    automata: meta::Regex,
    /// The states that lazy automata have built, which outlast a batch.
    caches: Pool<meta::Cache, NewCache>,
    /// The quick way to the groups, if the pattern allows it.
    program: Option<Program>,
    /// Whether a match can only start where the text does.
    is_anchored: bool,
}

impl Regex {
    /// Compiles a pattern, or finds it among the last few. A script's loop may bind the same call for each row.
    pub(crate) fn compile(pattern: &str, ignores_case: bool) -> Result<Arc<Self>, String> {
        const REMEMBERED: usize = 8;
        thread_local!(static RECENT: RefCell<VecDeque<Arc<Regex>>> = RefCell::default());
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) =
                recent.iter().find(|known| known.pattern == pattern && known.ignores_case == ignores_case)
            {
                return Ok(known.clone());
            }
            let regex = Arc::new(Self::new(pattern, ignores_case)?);
            recent.truncate(REMEMBERED - 1);
            recent.push_front(regex.clone());
            Ok(regex)
        })
    }

    fn new(pattern: &str, ignores_case: bool) -> Result<Self, String> {
        let syntax = syntax::Config::new().case_insensitive(ignores_case);
        let tree = syntax::parse_with(pattern, &syntax).map_err(|error| error.to_string())?;
        let automata = meta::Builder::new().build_from_hir(&tree).map_err(|error| match error.size_limit() {
            Some(limit) => format!("it compiles to more than {limit} bytes"),
            None => error.to_string(),
        })?;
        let for_caches = automata.clone();
        Ok(Self {
            pattern: pattern.into(),
            ignores_case,
            automata,
            caches: Pool::new(Box::new(move || for_caches.create_cache())),
            program: Program::compile(&tree),
            is_anchored: tree.properties().look_set_prefix().contains(Look::Start),
        })
    }

    /// The number of groups, of which the whole match is the first.
    pub(crate) fn groups(&self) -> usize {
        self.automata.captures_len()
    }

    /// At least as many as the matches in `text` that do not overlap.
    pub(crate) fn most_matches(&self, text: &str) -> usize {
        if self.is_anchored { 1 } else { text.len() + 1 }
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        self.automata.group_info().to_index(PatternID::ZERO, name)
    }

    /// What one thread needs to search many texts.
    pub(crate) fn searcher(&self) -> Searcher<'_> {
        Searcher {
            regex: self,
            cache: self.caches.get(),
            captures: self.automata.create_captures(),
            backtracker: Backtracker::default(),
            groups: Groups(vec![UNSET; 2 * self.groups()]),
        }
    }
}

const UNSET: usize = usize::MAX;

/// Where each group of a match starts and ends.
pub(crate) struct Groups(Vec<usize>);

impl Groups {
    /// `None` for a group that took no part in the match, or that the pattern lacks.
    #[inline]
    pub(crate) fn get(&self, group: usize) -> Option<Range<usize>> {
        self.0.as_chunks().0.get(group).filter(|[start, _]| *start != UNSET).map(|[start, end]| *start..*end)
    }

    fn set(&mut self, group: usize, span: Option<Range<usize>>) {
        self.0.as_chunks_mut().0[group] = span.map_or([UNSET; 2], |span| [span.start, span.end]);
    }
}

pub(crate) struct Searcher<'a> {
    regex: &'a Regex,
    cache: PoolGuard<'a, meta::Cache, NewCache>,
    captures: Captures,
    backtracker: Backtracker,
    groups: Groups,
}

impl Searcher<'_> {
    pub(crate) fn is_match(&mut self, text: &str) -> bool {
        self.regex.automata.search_half_with(&mut self.cache, &Input::new(text).earliest(true)).is_some()
    }

    /// The groups of the first match.
    pub(crate) fn first(&mut self, text: &str) -> Option<&Groups> {
        let start = match self.regex.is_anchored {
            true => 0,
            false => self.regex.automata.search_with(&mut self.cache, &Input::new(text))?.start(),
        };
        self.match_at(text, start).then_some(&self.groups)
    }

    /// Visits the matches that do not overlap, each with its span. Its groups are valid only if they are wanted.
    #[inline]
    pub(crate) fn each(&mut self, text: &str, wants_groups: bool, mut visit: impl FnMut(Range<usize>, &Groups)) {
        if self.regex.is_anchored && wants_groups {
            if self.match_at(text, 0) {
                visit(0..self.groups.0[1], &self.groups);
            }
            return;
        }
        let mut matches = iter::Searcher::new(Input::new(text));
        while let Some(found) = matches.advance(|rest| Ok(self.regex.automata.search_with(&mut self.cache, rest))) {
            if wants_groups {
                self.match_at(text, found.start());
            }
            visit(found.range(), &self.groups);
        }
    }

    /// Finds the groups of the match that begins at `start`, if one does.
    #[inline]
    fn match_at(&mut self, text: &str, start: usize) -> bool {
        let program = self.regex.program.as_ref();
        let quickly = program.and_then(|program| self.backtracker.run(program, text, start, &mut self.groups.0));
        quickly.unwrap_or_else(|| self.match_by_automata(text, start))
    }

    fn match_by_automata(&mut self, text: &str, start: usize) -> bool {
        let input = Input::new(text).range(start..).anchored(regex_automata::Anchored::Yes);
        self.regex.automata.search_captures_with(&mut self.cache, &input, &mut self.captures);
        for group in 0..self.regex.groups() {
            self.groups.set(group, self.captures.get_group(group).map(|span| span.range()));
        }
        self.captures.is_match()
    }
}
