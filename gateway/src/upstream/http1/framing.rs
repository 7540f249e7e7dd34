//! Where an HTTP/1 reply's body ends, and what of its bytes are content (RFC 9112, sections 6 and
//! 7).

use bytes::BytesMut;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, Response};

/// The most bytes in a chunk's size line, and in all trailers together.
const MOST_OVERHEAD: usize = 16 << 10;

pub(super) type Flaw = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// This many bytes are left. Any body that has ended is `Length(0)`.
    Length(u64),
    UntilClose,
    Chunked {
        step: Step,
        size: u64,
        overhead: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    FirstDigit,
    Size,
    SpaceAfterSize,
    Extension,
    SizeEnd,
    Data,
    DataCr,
    DataLf,
    LineStart,
    Trailer,
    TrailerEnd,
    LastLf,
}

/// The items of a header that is a list.
pub(super) fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|it| it.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

impl Framing {
    pub(super) const ENDED: Self = Self::Length(0);
    const CHUNKED: Self = Self::Chunked { step: Step::FirstDigit, size: 0, overhead: 0 };

    /// The framing of a reply to any request but HEAD.
    pub(super) fn of_reply(reply: &mut Response<()>) -> Result<Self, Flaw> {
        match reply.status().as_u16() {
            204 | 304 => Ok(Self::ENDED),
            _ => Self::of(reply.headers_mut()),
        }
    }

    fn of(headers: &mut HeaderMap) -> Result<Self, Flaw> {
        if let Some(coding) = items(headers, TRANSFER_ENCODING).last() {
            let is_chunked = coding.eq_ignore_ascii_case(b"chunked");
            headers.remove(CONTENT_LENGTH);
            return Ok(if is_chunked { Self::CHUNKED } else { Self::UntilClose });
        }
        let mut lengths = items(headers, CONTENT_LENGTH).map(|digits| {
            let digits = Some(digits).filter(|it| it.iter().all(u8::is_ascii_digit))?;
            str::from_utf8(digits).ok()?.parse().ok()
        });
        let Some(first) = lengths.next() else { return Ok(Self::UntilClose) };
        let length = first.filter(|_| lengths.all(|other| other == first));
        length.map(Self::Length).ok_or("its `Content-Length` is not valid")
    }

    /// Moves the content of `input` to `content`. Returns how many bytes lie past the body's end.
    pub(super) fn decode(
        &mut self,
        mut input: &[u8],
        content: &mut BytesMut,
    ) -> Result<usize, Flaw> {
        while let Some((&byte, rest)) = input.split_first() {
            match self {
                Self::Length(0) => break,
                Self::UntilClose => content.extend_from_slice(std::mem::take(&mut input)),
                Self::Length(left) => input = take(input, left, content),
                Self::Chunked { step: step @ Step::Data, size, overhead } => {
                    (input, *overhead) = (take(input, size, content), 0);
                    *step = if *size == 0 { Step::DataCr } else { Step::Data };
                }
                Self::Chunked { step: Step::LastLf, .. } if byte == b'\n' => {
                    (*self, input) = (Self::ENDED, rest)
                }
                Self::Chunked { step, size, overhead } => {
                    (input, *overhead) = (rest, *overhead + 1);
                    let next = step.after(byte, size).filter(|_| *overhead <= MOST_OVERHEAD);
                    *step = next.ok_or("its chunks are not valid")?;
                }
            }
        }
        Ok(input.len())
    }
}

fn take<'a>(input: &'a [u8], left: &mut u64, content: &mut BytesMut) -> &'a [u8] {
    let (own, rest) = input.split_at((*left).min(input.len() as u64) as usize);
    content.extend_from_slice(own);
    *left -= own.len() as u64;
    rest
}

impl Step {
    fn after(self, byte: u8, size: &mut u64) -> Option<Self> {
        use Step::*;
        if let (FirstDigit | Size, Some(digit)) = (self, char::from(byte).to_digit(16)) {
            *size = size.checked_mul(16)? + u64::from(digit);
            return Some(Size);
        }
        Some(match (self, byte) {
            (Size | SpaceAfterSize | Extension, b'\r') => SizeEnd,
            (Size | SpaceAfterSize, b' ' | b'\t') => SpaceAfterSize,
            (Size | SpaceAfterSize, b';') => Extension,
            (SizeEnd, b'\n') if *size > 0 => Data,
            (SizeEnd | TrailerEnd, b'\n') => LineStart,
            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => FirstDigit,
            (_, b'\n') => return None,
            (Extension, _) => Extension,
            (LineStart, b'\r') => LastLf,
            (Trailer, b'\r') => TrailerEnd,
            (LineStart | Trailer, _) => Trailer,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(pieces: &[&[u8]]) -> Result<(BytesMut, usize, bool), Flaw> {
        let (mut framing, mut content, mut extra) = (Framing::CHUNKED, BytesMut::new(), 0);
        for piece in pieces {
            extra += framing.decode(piece, &mut content)?;
        }
        Ok((content, extra, framing == Framing::ENDED))
    }

    #[test]
    fn chunks_read_alike_wherever_they_are_cut() {
        let wire = b"3\r\na\r\n\r\n00A ;x=\"y\"\r\n0123456789\r\n0\r\nDigest: z\r\n\r\n!!";
        for cut in 0..wire.len() {
            let (first, second) = wire.split_at(cut);
            assert_eq!(decoded(&[first, second]), Ok((b"a\r\n0123456789"[..].into(), 2, true)));
            assert_eq!(decoded(&[first]).unwrap().2, cut >= wire.len() - 2);
        }
    }

    #[test]
    fn doubtful_chunks_and_lengths_are_refused() {
        let endless = format!("1;{}", "x".repeat(MOST_OVERHEAD));
        for wire in [
            "\r\n",
            "-1\r\n",
            "1\na",
            "1;\na",
            "1\r\nab",
            "0x1\r\n",
            "1 1\r\n",
            "1\tx\r\n",
            "10000000000000000\r\n",
            "0\r\n\rx",
            &endless,
        ] {
            assert!(decoded(&[wire.as_bytes()]).is_err(), "{wire:?}");
        }
        for (headers, framing) in [
            (&[("content-length", "5, 5"), ("content-length", "5")][..], Some(Framing::Length(5))),
            (&[("content-length", "5"), ("content-length", "6")], None),
            (&[("content-length", "05"), ("content-length", "5")], Some(Framing::Length(5))),
            (&[("content-length", "+5")], None),
            (
                &[("content-length", "5"), ("transfer-encoding", "gzip, Chunked")],
                Some(Framing::CHUNKED),
            ),
            (&[("transfer-encoding", "identity")], Some(Framing::UntilClose)),
            (&[], Some(Framing::UntilClose)),
        ] {
            let mut map =
                headers.iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap())).collect();
            assert_eq!(Framing::of(&mut map).ok(), framing, "{headers:?}");
        }
    }
}
