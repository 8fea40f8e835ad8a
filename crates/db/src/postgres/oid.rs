//! The numbers of the built-in types that we name.

pub(super) use postgres_protocol::Oid;

/// Leaves a parameter's type to the server.
pub(super) const UNSPECIFIED: Oid = 0;

pub(super) const BOOL: Oid = 16;
pub(super) const BYTEA: Oid = 17;
pub(super) const INT8: Oid = 20;
pub(super) const INT2: Oid = 21;
pub(super) const INT4: Oid = 23;
pub(super) const TEXT: Oid = 25;
pub(super) const OID: Oid = 26;
pub(super) const JSON: Oid = 114;
pub(super) const FLOAT4: Oid = 700;
pub(super) const FLOAT8: Oid = 701;
pub(super) const BPCHAR: Oid = 1042;
pub(super) const VARCHAR: Oid = 1043;
pub(super) const DATE: Oid = 1082;
pub(super) const TIME: Oid = 1083;
pub(super) const TIMESTAMP: Oid = 1114;
pub(super) const TIMESTAMPTZ: Oid = 1184;
pub(super) const NUMERIC: Oid = 1700;
pub(super) const UUID: Oid = 2950;
pub(super) const JSONB: Oid = 3802;

pub(super) const TEXT_ARRAY: Oid = 1009;

/// Types, and the types of their arrays.
const ARRAYS: [(Oid, Oid); 13] = [
    (BOOL, 1000),
    (BYTEA, 1001),
    (INT2, 1005),
    (INT4, 1007),
    (TEXT, TEXT_ARRAY),
    (INT8, 1016),
    (FLOAT4, 1021),
    (FLOAT8, 1022),
    (TIMESTAMP, 1115),
    (DATE, 1182),
    (TIME, 1183),
    (TIMESTAMPTZ, 1185),
    (NUMERIC, 1231),
];

pub(super) fn array_of(member: Oid) -> Option<Oid> {
    ARRAYS.iter().find(|pair| pair.0 == member).map(|pair| pair.1)
}

pub(super) fn member_of(array: Oid) -> Option<Oid> {
    ARRAYS.iter().find(|pair| pair.1 == array).map(|pair| pair.0)
}
