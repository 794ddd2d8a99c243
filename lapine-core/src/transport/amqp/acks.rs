//! Turns deliveries that finish in any order into few acks.
//!
//! A multiple ack covers every lower tag, finished or not, and must name a tag that is itself
//! unacknowledged. So it may only span the finished prefix; whatever finished behind a slow
//! delivery has to be acked singly.

use std::collections::{BTreeMap, BTreeSet};

/// One `basic.ack`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ack {
    pub(super) tag: u64,
    pub(super) multiple: bool,
}

#[derive(Debug, Default)]
pub(super) struct AckPlanner {
    /// Every tag up to this one is finished.
    prefix: u64,
    /// The highest tag in the prefix that the broker has not heard of.
    due: Option<u64>,
    /// How many deliveries the ack of `due` would settle.
    due_count: usize,
    /// Finished beyond the prefix, and not yet acked.
    stragglers: BTreeSet<u64>,
    /// Ranges beyond the prefix that are settled with the broker. One slow delivery leaves one.
    settled: BTreeMap<u64, u64>,
}

impl AckPlanner {
    /// Notes a delivery to be acked.
    pub(super) fn finish(&mut self, tag: u64) {
        if tag == self.prefix + 1 {
            self.advance_to(tag);
            self.extend_prefix();
        } else {
            self.stragglers.insert(tag);
        }
    }

    /// Notes a delivery that has been settled with the broker by itself.
    pub(super) fn settle(&mut self, tag: u64) {
        let end = self.settled.remove(&(tag + 1)).unwrap_or(tag);
        match self.settled.range_mut(..tag).next_back() {
            Some((_, previous_end)) if *previous_end + 1 == tag => *previous_end = end,
            _ => _ = self.settled.insert(tag, end),
        }
        self.extend_prefix();
    }

    fn advance_to(&mut self, tag: u64) {
        (self.prefix, self.due) = (tag, Some(tag));
        self.due_count += 1;
    }

    fn extend_prefix(&mut self) {
        loop {
            let next = self.prefix + 1;
            if self.stragglers.remove(&next) {
                self.advance_to(next);
            } else if let Some(end) = self.settled.remove(&next) {
                self.prefix = end;
            } else {
                return;
            }
        }
    }

    /// Whether the broker has heard of every finished delivery.
    pub(super) fn is_empty(&self) -> bool {
        self.due.is_none() && self.stragglers.is_empty()
    }

    /// How many deliveries [`Self::take_prefix`] would settle.
    pub(super) fn in_prefix(&self) -> usize {
        self.due_count
    }

    pub(super) fn stragglers(&self) -> usize {
        self.stragglers.len()
    }

    /// The one ack that covers the finished prefix.
    pub(super) fn take_prefix(&mut self) -> Option<Ack> {
        self.due_count = 0;
        self.due.take().map(|tag| Ack { tag, multiple: true })
    }

    /// An ack for each straggler.
    pub(super) fn take_stragglers(&mut self) -> Vec<Ack> {
        let tags = std::mem::take(&mut self.stragglers);
        tags.iter().for_each(|&tag| self.settle(tag));
        tags.into_iter().map(|tag| Ack { tag, multiple: false }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deliveries_in_order_take_one_ack() {
        let mut planner = AckPlanner::default();
        [1, 3, 2].into_iter().for_each(|tag| planner.finish(tag));
        assert_eq!(planner.in_prefix(), 3);
        assert_eq!(planner.take_prefix(), Some(Ack { tag: 3, multiple: true }));
        assert_eq!(
            (planner.take_prefix(), planner.in_prefix(), planner.is_empty()),
            (None, 0, true)
        );
    }

    #[test]
    fn a_delivery_that_is_held_for_good_costs_no_growing_memory() {
        let mut planner = AckPlanner::default();
        for tag in 2..1000 {
            planner.finish(tag);
            assert_eq!(planner.take_stragglers(), [Ack { tag, multiple: false }]);
        }
        assert_eq!(planner.settled.len(), 1);
    }

    #[test]
    fn in_any_order_each_finished_delivery_is_acked_once_and_no_other() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut order: Vec<u64> = (1..=40).collect();
            random.shuffle(&mut order);
            let mut unacked = BTreeSet::from_iter(1..=40);
            let mut finished = BTreeSet::new();
            let mut planner = AckPlanner::default();
            for (step, tag) in order.into_iter().enumerate() {
                if random.u8(..8) == 0 {
                    assert!(unacked.remove(&tag));
                    planner.settle(tag);
                } else {
                    finished.insert(tag);
                    planner.finish(tag);
                }
                let mut acks = Vec::new();
                if step == 39 || random.bool() {
                    acks.extend(planner.take_prefix());
                }
                if random.u8(..4) == 0 {
                    acks.extend(planner.take_stragglers());
                }
                for Ack { tag, multiple } in acks {
                    assert!(unacked.contains(&tag), "seed {seed}: {tag} was settled already");
                    let covered = if multiple { 1..=tag } else { tag..=tag };
                    assert!(
                        unacked.range(covered.clone()).all(|t| finished.contains(t)),
                        "seed {seed}"
                    );
                    unacked.retain(|tag| !covered.contains(tag));
                }
            }
            assert!(unacked.is_empty(), "seed {seed}: {unacked:?} never acked");
        }
    }
}
