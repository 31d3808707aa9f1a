// SPDX-License-Identifier: MPL-2.0
//! A context's modules, by their kernel's name and constants.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::handle::Handle;
use super::{Error, Image, Module};

/// Beyond this many, the modules that nothing uses are unloaded.
const CAPACITY: usize = 256;

type Key = (&'static str, Arc<[u32]>);

/// A module that may not have been compiled yet.
pub struct CachedModule {
    context: Arc<Handle>,
    key: Key,
    module: OnceLock<Module>,
    compiling: Mutex<()>,
    claimed: AtomicBool,
}

impl CachedModule {
    pub fn is_loaded(&self) -> bool {
        self.module.get().is_some()
    }

    /// Whether the caller is the first to take on its loading.
    pub fn claim(&self) -> bool {
        !self.is_loaded() && !self.claimed.swap(true, Ordering::Relaxed)
    }

    /// Compiles the PTX for its constants the first time. Only those who want this very module wait for that.
    pub fn load<E: From<Error>>(&self, ptx: impl FnOnce(&[u32]) -> Result<String, E>) -> Result<&Module, E> {
        let _compiling = self.module.get().is_none().then(|| self.compiling.lock());
        if let Some(module) = self.module.get() {
            return Ok(module);
        }
        let module = ptx(&self.key.1).and_then(|ptx| Ok(Module::load(&self.context, self.key.0, Image::Ptx(ptx))?));
        self.claimed.store(module.is_ok(), Ordering::Relaxed);
        module.map(|module| self.module.get_or_init(|| module))
    }
}

#[derive(Default)]
pub(super) struct ModuleCache(Mutex<HashMap<Key, Arc<CachedModule>>>);

impl ModuleCache {
    pub fn get(&self, context: &Arc<Handle>, name: &'static str, constants: &[u32]) -> Arc<CachedModule> {
        let mut modules = self.0.lock();
        let module = modules.entry((name, constants.into())).or_insert_with_key(|key| {
            let (module, compiling, claimed) = Default::default();
            Arc::new(CachedModule { context: context.clone(), key: key.clone(), module, compiling, claimed })
        });
        module.clone()
    }

    pub fn trim(&self) {
        let mut modules = self.0.lock();
        if modules.len() > CAPACITY {
            let unused: Vec<_> = modules.extract_if(|_, module| Arc::strong_count(module) == 1).collect();
            // Unloading waits for the GPU, so these go after the lock.
            drop((modules, unused));
        }
    }
}
