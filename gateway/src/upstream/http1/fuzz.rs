//! Holds the reading of an HTTP/1 reply against hyper's, on generated and damaged replies.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a run longer or different.

use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

/// A reply's status and content, or `None` if the reply is refused or incomplete.
type Read = Option<(u16, Vec<u8>)>;

const FRAMINGS: &[&str] = &[
    "transfer-encoding: chunked",
    "Transfer-Encoding: gzip, Chunked",
    "transfer-encoding: chunked, gzip",
    "transfer-encoding: chunked,",
    "transfer-encoding:",
    "content-length: 0",
    "content-length: 5",
    "content-length: 05",
    "content-length: 5, 5",
    "content-length: 5,6",
    "content-length: +5",
    "content-length:",
    "content-length: 18446744073709551616",
    "connection: close",
    "x: y",
];
const DAMAGE: &[u8] = b"\r\n\r\n \t;:,015aFgx-\0\xff";

fn reply() -> impl Strategy<Value = Vec<u8>> {
    let status = select(
        &[
            "1.1 200 OK",
            "1.1 200",
            "1.0 200 OK",
            "1.1 204 No",
            "1.1 304 No",
            "1.1 500 X",
            "1.1 100 Go\r\n\r\nHTTP/1.1 200 OK",
        ][..],
    );
    let header = prop_oneof![Just(FRAMINGS[0]), select(FRAMINGS)];
    let extension = select(&["", "", "", " ", "\t ", ";a", " ;a=\"b\"", " 1", " x"][..]);
    let chunk = (prop::collection::vec(select(DAMAGE), 1..20), extension, 0..20_usize).prop_map(
        |(data, extension, width)| {
            [format!("{:0width$x}{extension}\r\n", data.len()).as_bytes(), &data, b"\r\n"].concat()
        },
    );
    let end = select(
        &["0\r\n\r\n", "0;a\r\n\r\n", "0\r\nx: y\r\n\r\n", "0\r\nx: y\r\nz: w\r\n\r\nmore"][..],
    );
    let damage = prop::collection::vec((any::<Index>(), 0..4, select(DAMAGE)), 0..3);
    let (headers, chunks) =
        (prop::collection::vec(header, 0..3), prop::collection::vec(chunk, 0..4));
    (status, headers, chunks, end, damage).prop_map(|(status, headers, chunks, end, damage)| {
        let headers: String = headers.iter().map(|it| format!("{it}\r\n")).collect();
        let head = format!("HTTP/{status}\r\n{headers}\r\n");
        let mut wire = [head.as_bytes(), &chunks.concat(), end.as_bytes()].concat();
        for (place, kind, byte) in damage {
            let at = place.index(wire.len());
            match kind {
                0 => wire.truncate(at + 1),
                1 if wire.len() > 1 => _ = wire.remove(at),
                2 => wire.insert(at, byte),
                _ => wire[at] = byte,
            }
        }
        wire
    })
}

/// Reads as a connection does, with the body arriving `size` bytes at a time and then a close.
fn read_by_holdgate(wire: &[u8], size: usize) -> Read {
    let mut rest = Bytes::copy_from_slice(wire);
    let mut reply = head::parse_final(&mut rest).ok()??;
    let mut framing = Framing::of_reply(&mut reply).ok()?;
    let mut content = BytesMut::new();
    for piece in rest.chunks(size) {
        framing.decode(piece, &mut content).ok()?;
    }
    let is_whole = matches!(framing, Framing::ENDED | Framing::UntilClose);
    is_whole.then(|| (reply.status().as_u16(), content.to_vec()))
}

/// The error is hyper's description of what it refused.
fn read_by_hyper(wire: &[u8]) -> Result<(u16, Vec<u8>), String> {
    let reading = async {
        let (near, mut far) = tokio::io::duplex(1 << 16);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(near)).await?;
        tokio::spawn(connection);
        let reply = sender.send_request(Request::new(Empty::<Bytes>::new()));
        far.read_u8().await.unwrap();
        far.write_all(wire).await.unwrap();
        far.shutdown().await.unwrap();
        let (head, body) = reply.await?.into_parts();
        Ok((head.status.as_u16(), body.collect().await?.to_bytes().to_vec()))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(reading).map_err(|error: hyper::Error| format!("{error:?}"))
}

/// Whether this is one of the replies that holdgate is meant to read differently from hyper.
fn differs_on_purpose(wire: &[u8], by_hyper: &Result<(u16, Vec<u8>), String>) -> bool {
    let is_refused_for = |flaw| by_hyper.as_ref().is_err_and(|error| error.contains(flaw));
    let is_refused_in_trailers = |flaw| is_refused_for("Error(Body") && is_refused_for(flaw);
    let reply = head::parse_final(&mut Bytes::copy_from_slice(wire)).ok().flatten();
    let mut codings = reply.iter().flat_map(|it| it.headers().get_all("transfer-encoding"));
    // Simple servers send chunks while they call themselves HTTP/1.0.
    is_refused_for("TransferEncodingUnexpected")
        // holdgate never asks to switch protocols, so it refuses a 101.
        || matches!(by_hyper, Ok((101, _)))
        // Trailers are skipped, so their syntax does not matter.
        || ["HeaderName", "HeaderValue"].into_iter().any(is_refused_in_trailers)
        // hyper misses a final `chunked` if the coding before it is not ASCII.
        || codings.any(|coding| !coding.as_bytes().is_ascii())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_reply_has_the_same_content_as_with_hyper(wire in reply(), size in 1..40_usize) {
        let (ours, theirs) = (read_by_holdgate(&wire, size), read_by_hyper(&wire));
        prop_assert_eq!(&ours, &read_by_holdgate(&wire, usize::MAX));
        if !differs_on_purpose(&wire, &theirs) {
            prop_assert_eq!(ours.as_ref(), theirs.as_ref().ok(), "{} {:?}", wire.escape_ascii(), theirs);
        }
    }
}
