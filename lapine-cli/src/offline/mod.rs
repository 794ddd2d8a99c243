//! The commands that need no broker.

mod asyncapi;
mod graph;
mod init;
mod lint;
mod route;
mod selection;

use clap::CommandFactory;

use crate::failure::{Outcome, Result};
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Check keys, bindings and Rust code, with no broker and no build
    #[command(after_help = "Examples:
  lapine lint-keys
  lapine lint-keys services/billing --topology bus/topology.yml
  lapine lint-keys --format github --deny-warnings")]
    LintKeys(lint::Args),

    /// Show which queues and services get a routing key, and through which bindings
    #[command(after_help = "Examples:
  lapine route order.created
  lapine route invoice.sent --exchange legacy --json")]
    Route(route::Args),

    /// Write a commented starter topology
    #[command(after_help = "Example:\n  lapine init")]
    Init(init::Args),

    /// Draw the exchanges, queues and bindings
    #[command(after_help = "Examples:
  lapine graph > bus.mmd
  lapine graph --format dot | dot -Tsvg > bus.svg")]
    Graph(graph::Args),

    /// Describe the bus as an AsyncAPI 3.0 document
    #[command(after_help = "Example:\n  lapine asyncapi > asyncapi.json")]
    Asyncapi(selection::Selection),

    /// Print the JSON Schema of topology.yml, for editors
    #[command(after_help = "Example:
  lapine schema > topology.schema.json

Then start topology.yml with this line:
  # yaml-language-server: $schema=topology.schema.json")]
    Schema,

    /// Print a shell's completion script
    #[command(after_help = "Examples:
  source <(lapine completions bash)
  lapine completions fish > ~/.config/fish/completions/lapine.fish")]
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {
            Self::LintKeys(args) => return lint::run(&args),
            Self::Route(args) => return route::run(&args),
            Self::Init(args) => init::run(&args),
            Self::Graph(args) => graph::run(&args),
            Self::Asyncapi(selection) => {
                output::print_json(&asyncapi::document(&selection.load()?))
            }
            Self::Schema => output::print_json(&lapine_topology::json_schema()),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "lapine", &mut script);
                output::print(&String::from_utf8_lossy(&script))
            }
        }?;
        Ok(Outcome::Fine)
    }
}
