//! What became of each numbered message, and the table of it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::services::Ticket;

const LONGEST_RECOVERY: Duration = Duration::from_secs(5);

/// One entry for each message, at the index of its id.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<Vec<Entry>>);

struct Entry {
    issued_at: Instant,
    /// Whether its publish returned `Ok`, once it has returned.
    is_confirmed: Option<bool>,
    first_handled_at: Option<Instant>,
    handled: usize,
    parked: usize,
}

/// A ledger, summed up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) confirmed: usize,
    /// Publishes that returned an error. They promise nothing.
    pub(crate) failed: usize,
    pub(crate) handled: usize,
    pub(crate) parked: usize,
    /// Parked, although their handler would have succeeded.
    pub(crate) parked_in_vain: usize,
    pub(crate) duplicated: usize,
    /// Confirmed, and neither handled nor parked.
    pub(crate) missing: usize,
}

impl Ledger {
    pub(crate) fn issue(&self) -> Ticket {
        let mut entries = self.0.lock().unwrap();
        let issued_at = Instant::now();
        entries.push(Entry {
            issued_at,
            is_confirmed: None,
            first_handled_at: None,
            handled: 0,
            parked: 0,
        });
        Ticket { id: entries.len() as u64 - 1 }
    }

    pub(crate) fn published(&self, id: u64, is_confirmed: bool) {
        self.0.lock().unwrap()[id as usize].is_confirmed = Some(is_confirmed);
    }

    pub(crate) fn handled(&self, id: u64) {
        let entry = &mut self.0.lock().unwrap()[id as usize];
        entry.handled += 1;
        entry.first_handled_at.get_or_insert_with(Instant::now);
    }

    pub(crate) fn parked(&self, id: u64) {
        self.0.lock().unwrap()[id as usize].parked += 1;
    }

    pub(crate) fn issued(&self) -> u64 {
        self.0.lock().unwrap().len() as u64
    }

    /// How long after `moment` a message that was published after it was first handled.
    pub(crate) fn recovery_since(&self, moment: Instant) -> Option<Duration> {
        let entries = self.0.lock().unwrap();
        let later = entries.iter().rev().take_while(|entry| entry.issued_at >= moment);
        Some(later.filter_map(|entry| entry.first_handled_at).min()? - moment)
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for (entry, id) in self.0.lock().unwrap().iter().zip(0..) {
            let arrivals = entry.handled + entry.parked;
            totals.confirmed += usize::from(entry.is_confirmed == Some(true));
            totals.failed += usize::from(entry.is_confirmed == Some(false));
            totals.handled += usize::from(entry.handled > 0);
            totals.parked += usize::from(entry.parked > 0);
            totals.parked_in_vain += usize::from(entry.parked > 0 && !Ticket { id }.is_hopeless());
            totals.duplicated += arrivals.saturating_sub(1);
            totals.missing += usize::from(entry.is_confirmed == Some(true) && arrivals == 0);
        }
        totals
    }
}

/// The result of one drill.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(crate) totals: Totals,
    /// The longest of its recoveries.
    pub(crate) recovery: Duration,
}

static TABLE: Mutex<Vec<(String, Row)>> = Mutex::new(Vec::new());

impl Row {
    /// What turns the suite red.
    pub(crate) fn verdict(&self) -> Result<(), String> {
        let Totals { missing, parked_in_vain, .. } = self.totals;
        if missing > 0 {
            Err(format!("{missing} confirmed messages were lost"))
        } else if parked_in_vain > 0 {
            Err(format!("{parked_in_vain} good messages were parked"))
        } else if crate::is_full_run() && self.recovery > LONGEST_RECOVERY {
            // Only a full run has the machine to itself.
            Err(format!("recovery took {:?}", self.recovery))
        } else {
            Ok(())
        }
    }

    pub(crate) fn enter(&self, fault: &str) {
        TABLE.lock().unwrap().push((fault.to_owned(), *self));
    }

    /// Enters it in the table, and fails the test unless the promise was kept.
    pub(crate) fn judge(&self, fault: &str) {
        self.enter(fault);
        assert_eq!(self.verdict(), Ok(()), "{self:?}");
    }
}

pub(crate) fn print_table() {
    let table = TABLE.lock().unwrap();
    if table.is_empty() {
        return;
    }
    println!("| Fault | Confirmed | Failed | Handled | Parked | Duplicated | Lost | Recovery |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (fault, Row { totals, recovery }) in table.iter() {
        let Totals { confirmed, failed, handled, parked, duplicated, missing, .. } = totals;
        println!(
            "| {fault} | {confirmed} | {failed} | {handled} | {parked} | {duplicated} | {missing} | {:.1} s |",
            recovery.as_secs_f64()
        );
    }
    let confirmed: usize = table.iter().map(|(_, row)| row.totals.confirmed).sum();
    println!("\n{confirmed} confirmed messages in all.\n");
}
