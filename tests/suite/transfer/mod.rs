// SPDX-License-Identifier: MPL-2.0

//! Upload and download, the memory that they make, and what all the elements have in common.

mod context;
mod crops;
mod formats;
mod memory;
mod negotiation;
pub mod raw;
mod registration;
mod steady;
mod stream;

use gst::prelude::*;

use crate::support::{Chain, caps};

/// Host to device to host.
pub fn round_trip(caps: &gst::Caps) -> Chain {
    let launch = "rscudaupload name=upload ! video/x-raw(memory:CUDAMemory) ! rscudadownload name=download";
    Chain::new(launch, caps, caps)
}

pub fn uploader(caps: &gst::Caps) -> Chain {
    Chain::new("rscudaupload name=upload", caps, &caps::on_device(caps))
}

/// The pool that a chain offers upstream, inactive.
pub fn offered_pool(chain: &Chain, caps: &gst::Caps) -> gst::BufferPool {
    let mut query = gst::query::Allocation::new(Some(caps), true);
    assert!(chain.harness.srcpad().unwrap().peer_query(&mut query));
    query.allocation_pools().next().and_then(|(pool, ..)| pool).expect("a pool is offered")
}

/// An uploader whose downstream lends it a pool of only `count` buffers.
pub fn uploader_with_pool_of(count: u32, caps: &gst::Caps) -> Chain {
    let device = caps::on_device(caps);
    let pool = offered_pool(&Chain::new("rscudadownload", &device, caps), &device);
    let chain = uploader(caps);
    chain.harness.sinkpad().unwrap().add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, move |_, info| {
        let Some(gst::QueryViewMut::Allocation(query)) = info.query_mut().map(|query| query.view_mut()) else {
            return gst::PadProbeReturn::Ok;
        };
        query.add_allocation_pool(Some(&pool), 0, count, count);
        gst::PadProbeReturn::Handled
    });
    chain.element("upload").static_pad("src").unwrap().mark_reconfigure();
    chain
}
