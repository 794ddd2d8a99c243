//! Finds or installs the RabbitMQ programs.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Where Debian keeps the real scripts. Those on its PATH switch to the system's user and data.
const DEBIAN_SCRIPTS: &str = "/usr/lib/rabbitmq/bin";

/// A RabbitMQ and an Erlang to run nodes with.
#[derive(Clone)]
pub struct Installation {
    search_path: OsString,
}

impl Installation {
    /// `rabbitmq-server` on PATH, else conda-forge's. `LAPINE_TEST_RABBITMQ` asks for a version of
    /// conda-forge's. The error says how to get one.
    pub fn find() -> Result<Self, String> {
        static FOUND: OnceLock<Result<Installation, String>> = OnceLock::new();
        let find = || match env::var("LAPINE_TEST_RABBITMQ").unwrap_or_default().as_str() {
            "" if is_on_path("rabbitmq-server") => Ok(Self::in_folders([DEBIAN_SCRIPTS.into()])),
            "" | "4.2" => Self::from_conda_forge("4.2.5"),
            "3.13" => Self::from_conda_forge("3.13.7"),
            version => Self::from_conda_forge(version),
        };
        FOUND.get_or_init(find).clone()
    }

    /// A command that sees these programs, and none of the caller's RabbitMQ settings.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", &self.search_path).env("LANG", "C.UTF-8");
        command
    }

    fn from_conda_forge(version: &str) -> Result<Self, String> {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        let prefix = cache.ok_or("HOME is not set")?.join(format!("lapine/rabbitmq-{version}"));
        install(version, &prefix).map_err(|cause| {
            format!(
                "put rabbitmq-server on PATH, or micromamba to fetch RabbitMQ {version} from \
                 conda-forge ({cause})"
            )
        })?;
        Ok(Self::in_folders([prefix.join("lib/rabbitmq/sbin"), prefix.join("bin")]))
    }

    fn in_folders(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { search_path: env::join_paths(folders.into_iter().chain(path())).unwrap() }
    }
}

fn install(version: &str, prefix: &Path) -> anyhow::Result<()> {
    let cache = prefix.parent().unwrap();
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;
    if prefix.join("lib/rabbitmq/sbin/rabbitmq-server").exists() {
        return Ok(());
    }
    anyhow::ensure!(is_on_path("micromamba"), "micromamba is not on PATH");
    eprintln!("Installing RabbitMQ {version} in {}", prefix.display());
    let mut create = Command::new("micromamba");
    create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(prefix);
    let status = create.arg(format!("rabbitmq-server={version}")).status()?;
    anyhow::ensure!(status.success(), "micromamba ended with {status}");
    Ok(())
}

fn path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

fn is_on_path(program: &str) -> bool {
    path().iter().any(|folder| folder.join(program).is_file())
}
