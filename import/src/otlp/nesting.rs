//! Counts a call once, although a framework, its model wrapper and an SDK each give it a span.
//!
//! Those spans lie one within another, and arrive in any order and in different exports. So the
//! latest spans are remembered as a tree, and a span that was counted too early is taken back.

mod claim;

use std::collections::VecDeque;
use std::iter::successors;

use foldhash::{HashMap, HashSet};
use holdgate_ledger::{CallId, CallReport};

use self::claim::{Claim, Relation};
use super::wire::Span;
use crate::reply::id_of_share;

/// This limit also stops a cycle of parents.
pub(super) const MOST_ANCESTORS: usize = 32;
const MOST_REMEMBERED: usize = 100_000;
const MOST_STRAYS: usize = 10_000;
/// A span is in a list, and in a table beside a node for its parent. Both have spare room.
pub(super) const BYTES_PER_SPAN: usize = 2 * size_of::<ReadSpan>() + 4 * size_of::<(Key, Node)>();

/// A trace's id and a span's.
type Key = ([u8; 16], [u8; 8]);

/// A span's place in its trace.
#[derive(Clone, Copy)]
pub(super) struct Link {
    key: Key,
    parent: Option<Key>,
}

impl Link {
    pub(super) fn of(span: &Span) -> Option<Self> {
        let key = |id: &[u8]| Some((span.trace_id[..].try_into().ok()?, id.try_into().ok()?));
        Some(Self { key: key(&span.span_id)?, parent: key(&span.parent_span_id) })
    }
}

#[derive(Default)]
pub(super) struct ReadSpan {
    /// A span without a link separates the calls above it from those within it.
    pub(super) link: Option<Link>,
    pub(super) calls: Vec<CallReport>,
    /// Whether the usage comes from the provider's own reply.
    pub(super) has_reply: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Exporter,
    /// A shorter copy of a file may have been imported before, so any of its spans may be stored.
    File,
}

/// A span, or the place of one that so far only its children have named.
#[derive(Default)]
struct Node {
    has_arrived: bool,
    parent: Option<Key>,
    children: Vec<[u8; 8]>,
    claim: Option<Box<Claim>>,
}

#[derive(Default)]
pub(crate) struct Nesting {
    nodes: HashMap<Key, Node>,
    oldest_first: VecDeque<Key>,
    /// The parents of the latest spans that have nothing to do with a call so far. They are kept
    /// apart, so that other traffic cannot push calls out of memory.
    strays: HashMap<Key, Key>,
    oldest_strays_first: VecDeque<Key>,
}

impl Nesting {
    /// The calls that count, and then the withdrawals of those that turn out to be repeats. The same
    /// spans give the same answer again, so an export can be retried.
    pub(super) fn calls(&mut self, spans: Vec<ReadSpan>, source: Source) -> Vec<CallReport> {
        let links = || spans.iter().filter_map(|span| Some((span.link?, span)));
        let is_known = |key: &Key| self.nodes.contains_key(key);
        let traces: HashSet<_> = links()
            .filter(|(it, span)| {
                !span.calls.is_empty()
                    || is_known(&it.key)
                    || it.parent.as_ref().is_some_and(is_known)
            })
            .map(|(link, _)| link.key.0)
            .collect();
        let (related, strays): (Vec<_>, Vec<_>) =
            links().partition(|(link, _)| traces.contains(&link.key.0));
        for (link, span) in &related {
            self.add(*link, Claim::of(&span.calls, span.has_reply));
            self.adopt_strays(link.parent);
        }
        strays.into_iter().for_each(|(link, _)| self.note_stray(link));

        let (mut settled, mut withdrawals) = (HashSet::default(), Vec::new());
        for (link, _) in related {
            let outermost = self.line(link.key).filter(|key| self.claim(key).is_some()).last();
            if let Some(outermost) = outermost.filter(|key| settled.insert(*key)) {
                let mut repeats = Vec::new();
                let counted = self.settle(outermost, MOST_ANCESTORS, &mut repeats);
                withdrawals.extend(self.withdrawals(&repeats, &counted, source));
            }
        }
        let mut calls = Vec::new();
        for mut span in spans {
            if let Some(claim) = span.link.and_then(|link| self.claim_mut(&link.key)) {
                if claim.is_repeat {
                    continue;
                }
                claim.is_reported = true;
                if let Some(call) = span.calls.first_mut() {
                    call.response_id = call.response_id.take().or(claim.response_id.clone());
                }
            }
            calls.append(&mut span.calls);
        }
        self.forget_the_oldest();
        calls.append(&mut withdrawals);
        calls
    }

    fn claim(&self, key: &Key) -> Option<&Claim> {
        self.nodes.get(key)?.claim.as_deref()
    }

    fn claim_mut(&mut self, key: &Key) -> Option<&mut Claim> {
        self.nodes.get_mut(key)?.claim.as_deref_mut()
    }

    /// A span and its ancestors.
    fn line(&self, key: Key) -> impl Iterator<Item = Key> {
        successors(Some(key), |key| self.nodes.get(key)?.parent).take(MOST_ANCESTORS)
    }

    fn node(&mut self, key: Key) -> &mut Node {
        self.nodes.entry(key).or_insert_with(|| {
            self.oldest_first.push_back(key);
            Node::default()
        })
    }

    fn add(&mut self, Link { key, parent }: Link, claim: Option<Claim>) {
        let parent = parent.filter(|parent| self.line(*parent).all(|above| above != key));
        let node = self.node(key);
        if !node.has_arrived {
            (node.has_arrived, node.parent) = (true, parent);
            node.claim = claim.map(Box::new);
            parent.into_iter().for_each(|parent| self.node(parent).children.push(key.1));
        }
    }

    fn note_stray(&mut self, Link { key, parent }: Link) {
        if parent.is_some_and(|parent| self.strays.insert(key, parent).is_none()) {
            self.oldest_strays_first.push_back(key);
        }
        if self.oldest_strays_first.len() > MOST_STRAYS {
            self.oldest_strays_first.pop_front().map(|oldest| self.strays.remove(&oldest));
        }
    }

    /// Moves `next` and its ancestors into the tree, as far as they came before any call did.
    fn adopt_strays(&mut self, mut next: Option<Key>) {
        while let Some((key, parent)) = next.and_then(|key| self.strays.remove_entry(&key)) {
            next = Some(parent);
            self.add(Link { key, parent: next }, None);
        }
    }

    /// Decides which spans count at `key` and below, from the inside out, and returns them. The
    /// others go to `repeats`.
    fn settle(&mut self, key: Key, depth: usize, repeats: &mut Vec<Key>) -> Vec<Key> {
        let node = self.nodes.get(&key).filter(|_| depth > 0);
        let mut children = node.map(|it| it.children.clone()).unwrap_or_default();
        // A span that was forgotten and came again is listed twice.
        children.sort_unstable();
        children.dedup();
        children
            .retain(|id| self.nodes.get(&(key.0, *id)).is_some_and(|it| it.parent == Some(key)));
        let mut counted: Vec<_> = children
            .into_iter()
            .flat_map(|id| self.settle((key.0, id), depth - 1, repeats))
            .collect();
        let Some(claim) = self.claim(&key) else { return counted };
        let within: Vec<_> = counted.iter().filter_map(|key| self.claim(key)).collect();
        match claim.relation_to(&within) {
            _ if claim.is_repeat => repeats.push(key),
            Relation::Separate => counted.push(key),
            Relation::Repeats => {
                self.mark_as_repeat(key, counted.first().filter(|_| counted.len() == 1));
                repeats.push(key);
            }
            Relation::Replaces(place) => {
                let inner = std::mem::replace(&mut counted[place], key);
                self.mark_as_repeat(inner, Some(&key));
                self.claim_mut(&key).into_iter().for_each(|it| it.has_replaced = true);
                repeats.push(inner);
            }
        }
        counted
    }

    /// The span that counts in its place takes over the reply's id, which finds the gateway's own
    /// record of the call. It is too late for that once the span has been reported.
    fn mark_as_repeat(&mut self, key: Key, counted: Option<&Key>) {
        let Some(repeat) = self.claim_mut(&key) else { return };
        repeat.is_repeat = true;
        let response_id = repeat.response_id.clone();
        if let Some(claim) = counted.and_then(|it| self.claim_mut(it)).filter(|it| !it.is_reported)
        {
            claim.response_id = claim.response_id.take().or(response_id);
        }
    }

    fn withdrawals(&self, repeats: &[Key], counted: &[Key], source: Source) -> Vec<CallReport> {
        // The ledger keeps the first of two reports of one reply, which may be the repeat.
        let replies: HashSet<_> = counted.iter().filter_map(|it| self.claim(it)?.reply()).collect();
        let stored = repeats.iter().filter_map(|key| Some((key, self.claim(key)?)));
        let stored = stored.filter(|(_, claim)| claim.is_reported || source == Source::File);
        let withdrawn = stored.flat_map(|((trace, span), claim)| {
            let id = CallId::derived(&[trace, span]).text();
            let first = usize::from(claim.reply().is_some_and(|it| replies.contains(&it)));
            (first..claim.shares).map(move |nth| CallReport {
                id: id_of_share(&id, nth),
                model: Some("unknown".into()),
                withdrawn: true,
                ..CallReport::default()
            })
        });
        withdrawn.collect()
    }

    fn forget_the_oldest(&mut self) {
        let excess = self.oldest_first.len().saturating_sub(MOST_REMEMBERED);
        self.oldest_first.drain(..excess).for_each(|key| _ = self.nodes.remove(&key));
        if excess > MOST_REMEMBERED {
            self.nodes.shrink_to_fit();
            self.oldest_first.shrink_to_fit();
        }
    }
}
