// SPDX-License-Identifier: MPL-2.0
//! The base class of the elements with one pad on each side.
//!
//! Each buffer decides for itself whether it passes through, and the output pool is made only when
//! one does not. So this replaces BaseTransform's `generate_output` and leaves its pool unused.

use std::sync::{Arc, LazyLock};

use gst::glib;
use gst::subclass::prelude::*;
use gst_base::prelude::*;
use gst_base::subclass::base_transform::GenerateOutputSuccess;
use gst_base::subclass::prelude::*;
use parking_lot::Mutex;

use super::{Core, Counter, Session};
use crate::memory::{Error, Frame, Kind, Observer, Pool, Result};
use crate::negotiation::allocation::{self, Wishes};
use crate::negotiation::{caps::Memory, metas};
use crate::video::layout::{self, Located, Shape};

/// The negotiated caps of one pad.
pub struct Link {
    pub caps: gst::Caps,
    pub memory: Memory,
    pub shape: Shape,
}

impl Link {
    fn new(caps: &gst::Caps) -> Result<Arc<Link>> {
        Ok(Arc::new(Link { caps: caps.clone(), memory: Memory::of(caps), shape: Shape::from_caps(caps)? }))
    }
}

/// The output pool, which is deactivated when it is replaced.
struct Supply {
    pool: Pool,
    shape: Shape,
}

impl Drop for Supply {
    fn drop(&mut self) {
        let _ = self.pool.set_active(false);
    }
}

/// A negotiated element's state, in the streaming thread's hands.
pub struct Running<'a> {
    pub session: &'a mut Session,
    pub input: &'a Arc<Link>,
    pub output: &'a Arc<Link>,
    pub wishes: &'a Wishes,
    supply: &'a mut Option<Supply>,
}

impl Running<'_> {
    /// An output buffer and its frame. `size` differs from the caps' only for a frame with a crop.
    pub fn acquire(&mut self, kind: Kind, size: [u32; 2]) -> Result<(gst::Buffer, Frame)> {
        let supply = match self.supply.take().filter(|supply| supply.shape.size() == size) {
            Some(supply) => supply,
            None => {
                let (mut caps, shape) =
                    (self.output.caps.clone(), Shape::new(layout::resized(&self.output.shape.info, size)?)?);
                caps.make_mut().set("width", size[0] as i32);
                caps.make_mut().set("height", size[1] as i32);
                Supply { pool: self.wishes.pool(kind, &self.session.gpu, &self.session.observer(), &caps, 0)?, shape }
            }
        };
        let supply = self.supply.insert(supply);
        let buffer = self.session.gate.acquire(supply.pool.upcast_ref())?;
        let frame = self.session.own(&buffer, &supply.shape.locate(&buffer)?.layout)?;
        Ok((buffer, frame))
    }

    /// Copies a whole frame, with its metas, into a buffer of `kind`.
    pub fn transfer(&mut self, buffer: &gst::Buffer, located: &Located, kind: Kind) -> Result<gst::Buffer> {
        let source = self.session.reach(buffer, &located.layout, self.input.memory != Memory::System)?;
        let (mut output, target) = self.acquire(kind, located.size)?;
        self.session.copy(buffer, &source, &target)?;
        metas::copy(buffer, output.make_mut())?;
        Ok(output)
    }
}

struct State {
    session: Session,
    links: Option<[Arc<Link>; 2]>,
    supply: Option<Supply>,
}

mod imp {
    use super::*;

    #[derive(Default)]
    pub struct Filter {
        pub(super) core: Core,
        pub(super) state: Mutex<Option<State>>,
        pub(super) wishes: Mutex<Wishes>,
    }

    #[glib::object_subclass]
    impl ObjectSubclass for Filter {
        const NAME: &'static str = "GstRsCudaFilter";
        const ABSTRACT: bool = true;
        type Type = super::Filter;
        type ParentType = gst_base::BaseTransform;
    }

    impl ObjectImpl for Filter {
        fn properties() -> &'static [glib::ParamSpec] {
            static PROPERTIES: LazyLock<Vec<glib::ParamSpec>> = LazyLock::new(Core::properties);
            &PROPERTIES
        }

        fn set_property(&self, _: usize, value: &glib::Value, spec: &glib::ParamSpec) {
            self.core.set_property(value, spec);
        }

        fn property(&self, _: usize, spec: &glib::ParamSpec) -> glib::Value {
            self.core.property(spec)
        }
    }

    impl GstObjectImpl for Filter {}

    impl ElementImpl for Filter {
        fn change_state(
            &self,
            transition: gst::StateChange,
        ) -> std::result::Result<gst::StateChangeSuccess, gst::StateChangeError> {
            self.core.change_state(self.obj().upcast_ref(), transition, || self.parent_change_state(transition))
        }
    }

    impl BaseTransformImpl for Filter {
        const MODE: gst_base::subclass::BaseTransformMode = gst_base::subclass::BaseTransformMode::NeverInPlace;
        const PASSTHROUGH_ON_SAME_CAPS: bool = false;
        const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;

        fn start(&self) -> std::result::Result<(), gst::ErrorMessage> {
            let session = self.core.start(self.obj().upcast_ref())?;
            *self.state.lock() = Some(State { session, links: None, supply: None });
            Ok(())
        }

        fn stop(&self) -> std::result::Result<(), gst::ErrorMessage> {
            *self.wishes.lock() = Wishes::default();
            drop(self.state.lock().take());
            Ok(())
        }

        fn query(&self, direction: gst::PadDirection, query: &mut gst::QueryRef) -> bool {
            self.core.answer(self.obj().upcast_ref(), query)
                || BaseTransformImplExt::parent_query(self, direction, query)
        }

        fn sink_event(&self, event: gst::Event) -> bool {
            match event.type_() {
                gst::EventType::FlushStart => self.core.gate.set_flushing(true),
                gst::EventType::FlushStop => self.core.gate.set_flushing(false),
                gst::EventType::Eos => {
                    let drained = self.state.lock().as_mut().map(|state| state.session.drain());
                    if let Some(Err(error)) = drained {
                        self.core.stats.failed("finish its work", &error);
                    }
                }
                _ => (),
            }
            self.parent_sink_event(event)
        }

        fn decide_allocation(&self, query: &mut gst::query::Allocation) -> std::result::Result<(), gst::LoggableError> {
            *self.wishes.lock() = Wishes::read(query);
            self.state.lock().iter_mut().for_each(|state| state.supply = None);
            // BaseTransform would take the first pool for its own, and deactivate it later.
            while query.allocation_pools().len() > 0 {
                query.remove_nth_allocation_pool(0);
            }
            Ok(())
        }
    }
}

glib::wrapper! {
    pub struct Filter(ObjectSubclass<imp::Filter>) @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

/// The parts of BaseTransform's methods that every filter has. A subclass calls them from its own.
pub trait FilterImpl: BaseTransformImpl + ObjectSubclass<Type: IsA<Filter>, ParentType = Filter> {
    /// What an error says could not be done.
    const OPERATION: &'static str;

    /// The output for one input, which is the input itself for passthrough.
    fn process(&self, running: &mut Running, buffer: gst::Buffer) -> Result<gst::Buffer>;

    /// Posts the failure of `work`, which does nothing unless the element has started.
    fn with_session(
        &self,
        operation: &str,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> std::result::Result<(), gst::ErrorMessage> {
        let object = self.obj();
        let base = object.upcast_ref::<Filter>().imp();
        let result = base.state.lock().as_mut().map_or(Ok(()), |state| work(&mut state.session));
        result.map_err(|error| {
            base.core.stats.failed(operation, &error);
            gst::error_msg!(gst::CoreError::StateChange, ["{error}"])
        })
    }

    /// As [`FilterImpl::generate`], for a stream that is not video and so has no links.
    fn generate_with(
        &self,
        process: impl FnOnce(&mut Session, gst::Buffer) -> Result<gst::Buffer>,
    ) -> std::result::Result<GenerateOutputSuccess, gst::FlowError> {
        let Some(buffer) = self.take_queued_buffer() else { return Ok(GenerateOutputSuccess::NoOutput) };
        let object = self.obj();
        let base = object.upcast_ref::<Filter>().imp();
        let result = process(&mut base.state.lock().as_mut().ok_or(gst::FlowError::Flushing)?.session, buffer);
        result.map(GenerateOutputSuccess::Buffer).map_err(|error| base.core.stats.fail(Self::OPERATION, &error))
    }

    /// `candidates` within the other pad's template and the filter, in the filter's order.
    fn offer(
        &self,
        direction: gst::PadDirection,
        candidates: gst::Caps,
        filter: Option<&gst::Caps>,
    ) -> Option<gst::Caps> {
        let object = self.obj();
        let transform = object.upcast_ref::<Filter>();
        let other = if direction == gst::PadDirection::Sink { transform.src_pad() } else { transform.sink_pad() };
        let possible = candidates.intersect_with_mode(&other.pad_template_caps(), gst::CapsIntersectMode::First);
        Some(
            filter.map_or(possible.clone(), |filter| {
                filter.intersect_with_mode(&possible, gst::CapsIntersectMode::First)
            }),
        )
    }

    /// For an element that changes no pixel: `caps` in the memory that `allowed` prefers. Fields that
    /// only `allowed` has would relabel the picture, so they are added only if the peer insists.
    fn fixate_unchanged(&self, direction: gst::PadDirection, caps: &gst::Caps, mut allowed: gst::Caps) -> gst::Caps {
        allowed.fixate();
        let mut plain = allowed.clone();
        if let Some((own, other)) = caps.structure(0).zip(plain.make_mut().structure_mut(0)) {
            other.filter_map_in_place(|field, value| {
                (own.has_field(field.as_str()) || field.as_str() == "texture-target").then_some(value)
            });
        }
        let object = self.obj();
        let transform = object.upcast_ref::<Filter>();
        let pad = if direction == gst::PadDirection::Sink { transform.src_pad() } else { transform.sink_pad() };
        if plain == allowed || pad.peer_query_accept_caps(&plain) { plain } else { allowed }
    }

    /// Takes new caps. `check` refuses them or says whether buffers will pass through.
    fn link(
        &self,
        caps: [&gst::Caps; 2],
        check: impl FnOnce(&[Arc<Link>; 2]) -> Result<bool>,
    ) -> std::result::Result<(), gst::LoggableError> {
        let object = self.obj();
        let base = object.upcast_ref::<Filter>().imp();
        let checked = Link::new(caps[0]).and_then(|input| {
            let links = [input, Link::new(caps[1])?];
            Ok((base.core.stats.watching(|| check(&links))?, links))
        });
        let (passes, links) = checked.map_err(|error| {
            base.core.stats.failed("accept the caps", &error);
            gst::loggable_error!(crate::CAT, "{error}")
        })?;
        *base.wishes.lock() = Wishes::default();
        if let Some(state) = &mut *base.state.lock() {
            (state.links, state.supply) = (Some(links), None);
        }
        base.obj().set_passthrough(passes);
        Ok(())
    }

    /// Answers upstream's allocation query: from downstream in passthrough, else with a pool of `kind`.
    /// Returns whether downstream crops.
    fn propose(
        &self,
        query: &mut gst::query::Allocation,
        kind: Option<Kind>,
    ) -> std::result::Result<bool, gst::LoggableError> {
        let object = self.obj();
        let base = object.upcast_ref::<Filter>().imp();
        if base.obj().is_passthrough() {
            let answered = base.obj().src_pad().peer_query(query.query_mut());
            let crops = answered && Wishes::read(query).crops;
            base.wishes.lock().crops = crops;
            return if answered {
                Ok(crops)
            } else {
                Err(gst::loggable_error!(crate::CAT, "Downstream did not answer"))
            };
        }
        if let Some((kind, gpu)) = kind.zip(base.core.gpu()) {
            let observer: Arc<dyn Observer> = base.core.stats.clone();
            allocation::propose(query, kind, &gpu, &observer)
                .map_err(|error| gst::loggable_error!(crate::CAT, "{error}"))?;
        }
        allocation::announce::<gst_video::VideoMeta>(query);
        Ok(base.wishes.lock().crops)
    }

    fn generate(&self) -> std::result::Result<GenerateOutputSuccess, gst::FlowError> {
        let Some(buffer) = self.take_queued_buffer() else { return Ok(GenerateOutputSuccess::NoOutput) };
        let object = self.obj();
        let base = object.upcast_ref::<Filter>().imp();
        let wishes = base.wishes.lock().clone();
        let output = base.core.stats.watching(|| {
            let result = match &mut *base.state.lock() {
                Some(State { session, links: Some([input, output]), supply }) => {
                    self.process(&mut Running { session, input, output, wishes: &wishes, supply }, buffer)
                }
                _ => Err(Error::Flow(gst::FlowError::NotNegotiated)),
            };
            result.map_err(|error| base.core.stats.fail(Self::OPERATION, &error))
        })?;
        base.core.stats.add(Counter::Frames, 1);
        Ok(GenerateOutputSuccess::Buffer(output))
    }
}

// SAFETY: the class adds no virtual methods of its own.
unsafe impl<T: BaseTransformImpl> IsSubclassable<T> for Filter {}
