//! Tests that break the broker, the network or the service, and count what arrives.
//!
//! `scripts/test` runs the quick drills and the tests that need a broker of their own.
//! `scripts/test --faults` runs every drill at full size instead, and the memory checks.

mod careless;
mod drill;
mod faults;
mod ledger;
mod memory;
mod nodes;
mod outages;
mod rig;
mod services;
mod tls;
mod worker;

use std::env;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// A trial for each of these async functions.
macro_rules! trials {
    ($($module:ident::{$($name:ident),* $(,)?}),* $(,)?) => {
        vec![$($(trial(concat!(stringify!($module), "::", stringify!($name)), $module::$name)),*),*]
    };
}

fn main() -> ExitCode {
    if let Ok(role) = env::var(worker::ROLE) {
        let Err(error) = runtime().block_on(services::play(&role)) else {
            return ExitCode::SUCCESS;
        };
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    let mut arguments = Arguments::from_args();
    let mut trials = trials![
        faults::{
            cut_connection,
            refused_connections,
            silent_connection,
            consumer_killed,
            consumers_replaced_in_turn,
            queue_deleted,
        },
        careless::{acking_before_handling_turns_the_suite_red},
    ];
    if is_full_run() {
        // Drills time their recovery, so each gets the machine to itself.
        arguments.test_threads = Some(1);
        trials.extend(trials![
            faults::{
                broker_killed,
                memory_alarm,
                leader_killed,
                majority_killed,
                cluster_restarted_in_turn,
                independent_node_killed,
            },
            memory::{draining_a_million_messages, publishing_into_a_blocked_broker},
        ]);
    } else {
        let with_own_brokers = trials![
            outages::{
                a_service_resubscribes_after_its_broker_is_killed,
                a_service_waits_for_a_broker_that_starts_later,
                every_publish_gets_a_result_through_a_broker_restart,
                consuming_resumes_after_the_consumer_timeout,
                a_memory_alarm_fails_publishes_in_time_and_spares_consumers,
                calls_resume_after_a_broker_restart,
                ten_thousand_calls_all_end_when_the_broker_is_killed,
            },
            nodes::{retries_and_replies_stay_on_their_independent_node},
            tls::{only_trusted_certificates_get_through},
            rig::{a_killed_test_leaves_no_broker_behind},
        ];
        // Plain `cargo test` needs only Docker, and these need rabbitmq-server or micromamba.
        trials.extend(with_own_brokers.into_iter().map(|trial| trial.with_ignored_flag(true)));
        trials.extend(trials![rig::{a_test_broker_is_private_and_removed}]);
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    ledger::print_table();
    conclusion.exit_code()
}

fn is_full_run() -> bool {
    env::var_os("LAPINE_TEST_FAULTS").is_some_and(|value| value == "all")
}

fn trial(name: &str, test: impl AsyncFnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        runtime().block_on(test());
        Ok(())
    })
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Runtime::new().unwrap()
}
