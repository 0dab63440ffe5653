//! Turns a field's JSON default into Avro bytes, which is also the check that it fits.

use serde_json::Value;

use crate::{Field, Kind, Logical, Schema, Type};

const MAX_DEPTH: usize = 32;
/// Defaults can include other defaults, so their size is not bounded by the file's.
const MAX_VALUES: usize = 10_000;
/// A little less than the range of chrono's dates.
const MAX_DAYS: u64 = 90_000_000;

/// Appends an Avro `long`.
#[inline]
pub fn put_long(out: &mut Vec<u8>, value: i64) {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Appends Avro `bytes`.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

impl Schema {
    /// The encoded default of `field`, if it has one that fits its type.
    pub fn default_bytes(&self, field: &Field) -> Option<Vec<u8>> {
        let mut encoder = Encoder { schema: self, out: Vec::new(), values_left: MAX_VALUES };
        encoder.value(&field.ty, field.default.as_ref()?, MAX_DEPTH)?;
        Some(encoder.out)
    }
}

struct Encoder<'a> {
    schema: &'a Schema,
    out: Vec<u8>,
    values_left: usize,
}

impl Encoder<'_> {
    fn value(&mut self, ty: &Type, value: &Value, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        self.values_left = self.values_left.checked_sub(1)?;
        let out = &mut self.out;
        match ty {
            Type::Null => value.as_null()?,
            Type::Boolean => out.push(value.as_bool()?.into()),
            Type::Int => put_long(out, i32::try_from(value.as_i64()?).ok()?.into()),
            Type::Long => put_long(out, value.as_i64()?),
            Type::Float => out.extend((value.as_f64()? as f32).to_le_bytes()),
            Type::Double => out.extend(value.as_f64()?.to_le_bytes()),
            Type::Bytes => put_bytes(out, &latin1(value)?),
            Type::String => put_bytes(out, value.as_str()?.as_bytes()),
            Type::Logical(logical, base) => {
                admits(*logical, value, **base == Type::String)?.then_some(())?;
                self.value(base, value, depth)?;
            }
            Type::Array(item) => {
                for value in value.as_array()? {
                    put_long(&mut self.out, 1);
                    self.value(item, value, depth)?;
                }
                self.out.push(0);
            }
            Type::Map(item) => {
                for (key, value) in value.as_object()? {
                    put_long(&mut self.out, 1);
                    put_bytes(&mut self.out, key.as_bytes());
                    self.value(item, value, depth)?;
                }
                self.out.push(0);
            }
            Type::Union(branches) => {
                let start = out.len();
                (0..).zip(branches).find_map(|(index, branch)| {
                    self.out.truncate(start);
                    put_long(&mut self.out, index);
                    self.value(branch, value, depth)
                })?;
            }
            Type::Named(name) => match &self.schema.types[name].kind {
                Kind::Record(fields) => {
                    let given = value.as_object()?;
                    let known = fields.iter().filter(|it| given.contains_key(&it.name)).count();
                    (known == given.len()).then_some(())?;
                    for field in fields {
                        let value = given.get(&field.name).or(field.default.as_ref())?;
                        self.value(&field.ty, value, depth)?;
                    }
                }
                Kind::Enum(symbols, _) => {
                    put_long(out, symbols.iter().position(|symbol| value == symbol)? as i64);
                }
                Kind::Fixed(size, logical) => {
                    logical.map_or(Some(true), |it| admits(it, value, false))?.then_some(())?;
                    out.extend(latin1(value).filter(|bytes| bytes.len() == *size)?);
                }
            },
        }
        Some(())
    }
}

/// Bytes in a default are a string of the code points 0 to 255.
fn latin1(value: &Value) -> Option<Vec<u8>> {
    value.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect()
}

/// Whether the codec will accept `value` as this logical type.
fn admits(logical: Logical, value: &Value, is_text: bool) -> Option<bool> {
    Some(match logical {
        Logical::Date => value.as_i64()?.unsigned_abs() < MAX_DAYS,
        Logical::Time(ticks) => (0..86_400 * ticks).contains(&value.as_i64()?),
        Logical::Timestamp(ticks) | Logical::LocalTimestamp(ticks) => {
            (value.as_i64()? / ticks / 86_400).unsigned_abs() < MAX_DAYS
        }
        Logical::Uuid if is_text => {
            let groups = value.as_str()?.split('-');
            groups.clone().map(str::len).eq([8, 4, 4, 4, 12])
                && groups.flat_map(str::chars).all(|c| c.is_ascii_hexdigit())
        }
        Logical::Decimal { precision, .. } => {
            let bytes = latin1(value)?;
            let sign = -i128::from(bytes.first().is_some_and(|&byte| byte >= 0x80));
            let push = |sum: i128, &byte| Some(sum.checked_mul(256)? + i128::from(byte));
            let unscaled = bytes.iter().try_fold(sign, push)?;
            unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) < precision
        }
        Logical::BigDecimal => false,
        Logical::Uuid | Logical::Duration => true,
    })
}
