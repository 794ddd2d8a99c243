//! What the nodes of one cluster share: a folder, a cookie and an Erlang port mapper.

use std::fs::{self, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tokio::net::TcpStream;

use super::Installation;
use crate::process::Scratch;
use crate::{Process, eventually, free_port};

/// No Erlang program may start a port mapper, which would detach and stay; listen beyond
/// loopback; or spin while it waits, on cores that the tests need.
const ERLANG_FLAGS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} \
                            +sbwt none +sbwtdcpu none +sbwtdio none";

pub(super) struct Host {
    installation: Installation,
    mapper_port: u16,
    _mapper: Process,
    home: Scratch,
}

impl Host {
    pub(super) async fn start() -> Self {
        let installation = Installation::find().unwrap_or_else(|why| panic!("{why}"));
        let home = Scratch::new();
        let cookie = home.path().join(".erlang.cookie");
        fs::write(&cookie, crate::unique("cookie")).unwrap();
        fs::set_permissions(cookie, Permissions::from_mode(0o400)).unwrap();

        let mapper_port = free_port();
        let mut mapper = installation.command("epmd");
        mapper.args(["-address", "127.0.0.1", "-port", &mapper_port.to_string()]);
        let _mapper = Process::spawn(mapper.stdin(Stdio::null()).stderr(Stdio::null()));
        let listens = async || TcpStream::connect((Ipv4Addr::LOCALHOST, mapper_port)).await.is_ok();
        eventually("epmd to listen", listens).await;
        Self { installation, mapper_port, _mapper, home }
    }

    pub(super) fn home(&self) -> &Path {
        self.home.path()
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = self.installation.command(program);
        command.current_dir(self.home()).stdin(Stdio::null()).env("HOME", self.home());
        command.env("ERL_EPMD_PORT", self.mapper_port.to_string()).env("ERL_FLAGS", ERLANG_FLAGS);
        command
    }
}
