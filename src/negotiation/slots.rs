// SPDX-License-Identifier: MPL-2.0
//! The meta that says what each slot of a batch holds.

use gst::glib::translate::IntoGlib;
use gst::glib::{GStr, gstr};
use gst::meta::CustomMeta;
use gst::{ClockTime, glib};

use super::metas;
use super::regions::Region;
use crate::interop::fields::{self, Number};
use crate::video::job::geometry::Placement;
use crate::video::media::Rect;

const META: &str = "GstRsCudaBatchMeta";

pub fn register() {
    if !CustomMeta::is_registered(META) {
        CustomMeta::register(META, &[]);
    }
}

/// What a valid slot shows.
pub struct Content<'a> {
    pub pts: Option<ClockTime>,
    pub running_time: Option<ClockTime>,
    pub placement: Placement,
    /// With its place among the frame's regions.
    pub region: Option<(usize, &'a Region)>,
    pub frame: Option<&'a gst::Sample>,
}

/// Describes one pad's slots. Copying a structure and overwriting it is several times as fast as building one.
pub struct Templates {
    valid: gst::Structure,
    invalid: gst::Structure,
}

impl Templates {
    /// `pad` is `None` for spare slots.
    pub fn new(pad: Option<&str>, regions: bool) -> Self {
        let invalid = gst::Structure::builder("slot").field_if_some("pad", pad).field("valid", false).build();
        let (mut valid, nothing) = (invalid.clone(), Rect::whole([0; 2]));
        valid.set("valid", true);
        valid.set("pts", ClockTime::NONE);
        valid.set("running-time", ClockTime::NONE);
        metas::describe(
            &Placement { crop: nothing, picture: nothing.into(), orientation: Default::default() },
            &mut valid,
        );
        valid.set_if("region", 0i32, regions);
        Templates { valid, invalid }
    }

    pub fn invalid(&self) -> gst::Structure {
        self.invalid.clone()
    }

    pub fn valid(&self, content: &Content) -> gst::Structure {
        use Number::{Enum, Int, Keep, Time};
        let (mut slot, Placement { picture, crop, orientation }) = (self.valid.clone(), content.placement);
        let [pts, running_time] = [content.pts, content.running_time].map(|time| Time(time.into_glib()));
        let [x, y] = picture.start.map(Int);
        let [[width, height], [left, top], [across, down]] =
            [picture.size, crop.start, crop.size].map(|pair| pair.map(|number| Int(number as i32)));
        let direction = Enum(orientation.direction().into_glib());
        let index = content.region.map_or(Keep, |(index, _)| Int(index as i32));
        let numbers = [Keep, Keep, pts, running_time, x, y, width, height, left, top, across, down, direction, index];
        fields::overwrite(&mut slot, &numbers);
        if let Some((_, region)) = content.region {
            slot.set_with_static_if_some(gstr!("label"), region.label.map(GStr::as_str));
            slot.set_with_static_if_some(gstr!("confidence"), region.confidence);
            slot.set_with_static_if_some(gstr!("track"), region.track);
        }
        slot.set_with_static_if_some(gstr!("frame"), content.frame);
        slot
    }
}

pub fn attach(batch: &mut gst::BufferRef, slots: Vec<gst::Structure>) -> Result<(), glib::BoolError> {
    let slots = gst::Array::from_values(slots.into_iter().map(glib::SendValue::from_owned));
    CustomMeta::add(batch, META)?.mut_structure().set_with_static(gstr!("slots"), slots);
    Ok(())
}

/// Empty for a buffer that is no batch.
pub fn of(batch: &gst::BufferRef) -> Vec<&gst::StructureRef> {
    let Ok(meta) = CustomMeta::from_buffer(batch, META) else { return Vec::new() };
    // SAFETY: the structure is the meta's, which stays on the buffer for as long as that is borrowed.
    let fields = unsafe { gst::StructureRef::from_glib_borrow(meta.structure().as_ptr()) };
    let slots = fields.get::<gst::ArrayRef>("slots").map_or(&[][..], |slots| slots.as_slice());
    slots.iter().filter_map(|slot| slot.get().ok()).collect()
}
