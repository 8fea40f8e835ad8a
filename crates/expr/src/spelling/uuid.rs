//! UUIDs, as `123e4567-e89b-12d3-a456-426614174000`.

/// The bytes before which there is a hyphen.
const GROUP_STARTS: [usize; 4] = [4, 6, 8, 10];

/// The length of a UUID's spelling.
pub(crate) const UUID_LEN: usize = 36;

/// The bytes of a UUID, whose digits may be in either case.
pub(crate) fn parse_uuid(mut text: &[u8]) -> Option<[u8; 16]> {
    let mut bytes = [0; 16];
    for (at, byte) in bytes.iter_mut().enumerate() {
        if GROUP_STARTS.contains(&at) {
            text = text.strip_prefix(b"-")?;
        }
        let &[high, low] = text.split_off(..2)? else { return None };
        *byte = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
    }
    text.is_empty().then_some(bytes)
}

/// Writes a UUID in lower case, so that the texts have the order of the bytes.
pub(crate) fn write_uuid(out: &mut Vec<u8>, bytes: &[u8; 16]) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let mut text = [b'-'; UUID_LEN];
    let mut end = 0;
    for (at, &byte) in bytes.iter().enumerate() {
        end += 2 + usize::from(GROUP_STARTS.contains(&at));
        text[end - 2] = HEX[usize::from(byte >> 4)];
        text[end - 1] = HEX[usize::from(byte & 15)];
    }
    out.extend_from_slice(&text);
}
