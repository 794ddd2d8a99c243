//! The properties that every new message gets.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::RwLock;

use crate::handler::meta::CAUSE;
use crate::message::{Headers, Message};
use crate::settings::Settings;
use crate::wire;

type Hook = Box<dyn Fn(&str, &mut Headers) + Send + Sync>;

pub(crate) struct Stamp {
    app_id: String,
    hooks: RwLock<Vec<Hook>>,
}

impl Stamp {
    pub(super) fn new(settings: &Settings) -> Self {
        let executable = || Some(std::env::current_exe().ok()?.file_stem()?.to_str()?.to_owned());
        let app_id =
            settings.app_id.clone().or_else(executable).unwrap_or_else(|| "lapine".to_owned());
        Self { app_id, hooks: RwLock::default() }
    }

    pub(super) fn app_id(&self) -> &str {
        &self.app_id
    }

    pub(super) fn add_hook(&self, hook: Hook) {
        self.hooks.write().push(hook);
    }

    /// Fills in what the message lacks. One sent from a handler inherits from the one being handled.
    pub(crate) fn apply(&self, message: &mut Message) {
        let properties = &mut message.properties;
        properties.message_id.get_or_insert_with(wire::new_id);
        properties.timestamp =
            SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|t| t.as_secs());
        let service = CAUSE.try_with(|cause| {
            if properties.correlation_id.is_none() {
                properties.correlation_id = cause.correlation_id().map(str::to_owned);
            }
            for (name, value) in wire::TRACE_HEADERS.map(|name| (name, cause.headers().get(name))) {
                if let Some(value) = value {
                    properties.headers.entry(name.to_owned()).or_insert_with(|| value.clone());
                }
            }
            cause.service().to_owned()
        });
        properties.app_id = Some(service.unwrap_or_else(|_| self.app_id.clone()));
        for hook in self.hooks.read().iter() {
            hook(&message.key, &mut properties.headers);
        }
    }
}
