// SPDX-License-Identifier: MPL-2.0
//! The base class of the elements with one pad on each side.
//!
//! An element implements [`TransformImpl`], and puts [`methods!`] in its `impl BaseTransformImpl`. Any
//! other method of BaseTransform that it overrides there chains up as usual.

mod imp;
mod negotiated;
mod overlays;

use gst::glib;
use gst_base::prelude::*;
use gst_base::subclass::prelude::*;

pub use negotiated::{Negotiated, PadFormat, Part};

use crate::memory::{Kind, Result};
use crate::negotiation::fixate;
use crate::runtime::Queue;

glib::wrapper! {
    pub struct Transform(ObjectSubclass<imp::Transform>) @extends gst_base::BaseTransform, gst::Element, gst::Object;
}

// SAFETY: the class adds no virtual methods of its own.
unsafe impl<T: BaseTransformImpl> IsSubclassable<T> for Transform {}

pub trait TransformImpl: BaseTransformImpl + ObjectSubclass<Type: IsA<Transform>, ParentType = Transform> {
    /// What an error says could not be done.
    const OPERATION: &'static str;

    /// Whether it copies a crop out of a device frame where downstream takes no crops.
    const COPIES_CROPS: bool = false;

    /// Whether upstream should attach overlays even where it could blend them itself.
    const WANTS_OVERLAYS: bool = false;

    /// Sets a new queue up, when the element starts.
    fn begin(&self, _queue: &mut Queue) -> Result<()> {
        Ok(())
    }

    /// What the other pad can have when the pad of `direction` has `caps`, the best first.
    fn opposite_caps(&self, _direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        caps.clone()
    }

    /// Picks among `allowed`, which are opposite the fixed `caps`.
    fn fixate(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
        fixate::unchanged(caps, self.base().able_to_crop(allowed), &self.base().opposite_pad(direction))
    }

    /// Refuses new formats, or says whether buffers will pass through, and with them allocation queries.
    fn configure(&self, input: &PadFormat, output: &PadFormat) -> Result<bool>;

    /// The pool to offer upstream for `caps`.
    fn upstream_pool(&self, _caps: &gst::CapsRef) -> Option<Kind> {
        Some(Kind::Device)
    }

    /// Whether upstream may leave a crop to this element, as a meta.
    fn takes_crops(&self, downstream_does: bool) -> bool;

    /// The first output for an input: the input itself to pass it through, or `None` to hold it back.
    fn process(&self, negotiated: &mut Negotiated, buffer: gst::Buffer) -> Result<Option<gst::Buffer>>;

    /// Asked each time that an output has been pushed, until there is none.
    fn next_output(&self, _negotiated: &mut Negotiated) -> Result<Option<gst::Buffer>> {
        Ok(None)
    }

    fn base(&self) -> &imp::Transform {
        // SAFETY: both are parts of one instance, which lives as long as `self` is borrowed.
        unsafe { &*std::ptr::from_ref(self.obj().upcast_ref::<Transform>().imp()) }
    }
}

impl imp::Transform {
    /// Gives controlled properties their values for a buffer's stream time.
    pub fn follow_controllers(&self, buffer: &gst::BufferRef) {
        let object = self.obj();
        if object.has_active_control_bindings()
            && let Some(time) = object
                .segment()
                .downcast_ref::<gst::ClockTime>()
                .and_then(|segment| segment.to_stream_time(buffer.pts()))
        {
            // A control source with no value for this time leaves its property as it is.
            let _ = object.sync_values(time);
        }
    }

    /// The pad that is not the one of `direction`.
    pub fn opposite_pad(&self, direction: gst::PadDirection) -> gst::Pad {
        let object = self.obj();
        if direction == gst::PadDirection::Sink { object.src_pad() } else { object.sink_pad() }.clone()
    }
}

/// Inside `impl BaseTransformImpl`: BaseTransform's methods, made of those of [`TransformImpl`].
///
/// `methods!(except_streaming)` leaves out `set_caps` and `generate_output`. `methods!(inherited)` is for
/// a subclass of an element, which needs only the constants.
macro_rules! methods {
    (inherited) => {
        const MODE: gst_base::subclass::BaseTransformMode = gst_base::subclass::BaseTransformMode::NeverInPlace;
        const PASSTHROUGH_ON_SAME_CAPS: bool = false;
        const TRANSFORM_IP_ON_PASSTHROUGH: bool = false;
    };
    (except_streaming) => {
        $crate::elements::base::transform::methods!(inherited);

        fn start(&self) -> std::result::Result<(), gst::ErrorMessage> {
            self.base().begin(self)
        }

        fn transform_caps(
            &self,
            direction: gst::PadDirection,
            caps: &gst::Caps,
            filter: Option<&gst::Caps>,
        ) -> Option<gst::Caps> {
            let pad = self.base().opposite_pad(direction);
            Some($crate::negotiation::caps::within(&self.opposite_caps(direction, caps), &pad, filter))
        }

        fn fixate_caps(&self, direction: gst::PadDirection, caps: &gst::Caps, allowed: gst::Caps) -> gst::Caps {
            self.fixate(direction, caps, allowed)
        }

        fn propose_allocation(
            &self,
            _: Option<&gst::query::Allocation>,
            query: &mut gst::query::Allocation,
        ) -> std::result::Result<(), gst::LoggableError> {
            self.base().propose(self, query)
        }
    };
    () => {
        $crate::elements::base::transform::methods!(except_streaming);

        fn set_caps(&self, input: &gst::Caps, output: &gst::Caps) -> std::result::Result<(), gst::LoggableError> {
            self.base().negotiate(self, input, output)
        }

        fn generate_output(
            &self,
        ) -> std::result::Result<gst_base::subclass::base_transform::GenerateOutputSuccess, gst::FlowError> {
            self.base().generate(self)
        }
    };
}
pub(crate) use methods;
