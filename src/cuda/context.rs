// SPDX-License-Identifier: MPL-2.0
//! A CUDA context, primary or borrowed, and what is kept for each one.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use super::driver::{self, Raw, fetch, sys};
use super::handle::Handle;
use super::module_cache::{CachedModule, ModuleCache};
use super::pool::Pool;
use super::{Error, Image, Module, Owner, Result, Stream};

pub struct Context {
    pub(super) handle: Arc<Handle>,
    modules: ModuleCache,
    pub(super) pool: Mutex<Option<Arc<Pool>>>,
    utility: Mutex<Option<Arc<Stream>>>,
    /// On pitched memory, once that has been tried.
    pub gathers_work: OnceLock<bool>,
}

impl Context {
    fn new(raw: sys::CUcontext, device: sys::CUdevice, owner: Option<Owner>) -> Arc<Self> {
        let handle = Arc::new(Handle { raw: Raw(raw), device, spare_events: Mutex::default(), owner });
        let (modules, pool, utility, gathers_work) = Default::default();
        Arc::new(Context { handle, modules, pool, utility, gathers_work })
    }

    /// The device's primary context, which the CUDA runtime and so PyTorch and TensorRT also use.
    pub fn primary(id: u32) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        open.retain(|context| context.strong_count() > 0);
        if let Some(context) = open.iter().filter_map(Weak::upgrade).find(|context| context.device_id() == id) {
            return Ok(context);
        }
        let count = driver::start()?;
        if id >= count {
            return Err(Error::NoSuchDevice { id, count });
        }
        // SAFETY: these calls take no pointers but their results.
        let context = unsafe {
            let device = fetch!(cuDeviceGet(id as i32))?;
            Self::new(fetch!(cuDevicePrimaryCtxRetain(device))?, device, None)
        };
        open.push(Arc::downgrade(&context));
        Ok(context)
    }

    /// # Safety
    /// `raw` is a `CUcontext` that lives as long as `owner`.
    pub unsafe fn borrowed(raw: *mut c_void, owner: Owner) -> Result<Arc<Self>> {
        driver::start()?;
        let mut handle = Handle { raw: Raw(raw.cast()), device: 0, spare_events: Mutex::default(), owner: Some(owner) };
        // SAFETY: takes no pointer but its result.
        let device = handle.with(|| unsafe { fetch!(cuCtxGetDevice()) })?;
        Ok(Self::new(raw.cast(), device, handle.owner.replace(Box::new(()))))
    }

    /// Runs `work` with this context current, so that its calls do not each push and pop it.
    pub fn enter<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        self.handle.enter(work)
    }

    /// Unloads the modules that nothing uses, if there are too many. That waits for all the context's work, some of which
    /// may wait for a frame's pusher, so it is not for a streaming thread.
    pub fn trim_modules(&self) {
        self.modules.trim();
    }

    pub fn raw(&self) -> *mut c_void {
        self.handle.raw.0.cast()
    }

    pub fn device_id(&self) -> u32 {
        self.handle.device as u32
    }

    pub fn is(&self, other: &Context) -> bool {
        self.raw() == other.raw()
    }

    /// Whether a copy from `other` can stay off the host.
    pub fn reaches(&self, other: &Context) -> Result<bool> {
        let (own, other) = (self.handle.device, other.handle.device);
        // SAFETY: takes no pointer but its result.
        Ok(own == other || unsafe { fetch!(cuDeviceCanAccessPeer(own, other)) }? != 0)
    }

    /// The stream for the copies that maps cause. Nothing on it ever waits for another stream.
    pub fn utility_stream(&self) -> Result<Arc<Stream>> {
        let mut slot = self.utility.lock();
        match &*slot {
            Some(stream) => Ok(stream.clone()),
            None => Ok(slot.insert(Stream::new(self, 0)?).clone()),
        }
    }

    /// Takes a few milliseconds off the process's first compile.
    pub fn load_compiler(&self) -> Result<()> {
        super::module::load_compiler(&self.handle)
    }

    /// The kernel `name` of a module that is not cached.
    pub fn load(&self, image: Image, name: &str) -> Result<Module> {
        Module::load(&self.handle, name, image)
    }

    /// The kernel `name` with these constants.
    pub fn module(&self, name: &'static str, constants: &[u32]) -> Arc<CachedModule> {
        self.modules.get(&self.handle, name, constants)
    }
}
