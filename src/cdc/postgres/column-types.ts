import { ColumnType, createDecimalType, createTextType } from '../../common/column-type';
import type { Query } from './connection';
import type { Server } from './server';
import type { ColumnDetail, TypeId, ValueFormat } from './table';

interface TypeRow {
  oid: number;
  cast: string;
  /** The name of the output function, which also identifies extension types. */
  output: string;
  delimiter: string;
  /** The base type of a domain; otherwise 0. */
  baseOid: number;
  baseModifier: number;
  dimensions: number;
  elementOid: number;
  /** The OIDs of the types whose text representation is nested in this type's. */
  componentOids: number[];
  textFormatInputs: string[];
}

interface TypeMapping {
  type: ColumnType;
  format: ValueFormat;
}

const TYPES = `
  SELECT t.oid, format_type(t.oid, -1) AS cast, p.proname AS output, typdelim AS delimiter,
    typbasetype AS "baseOid", typtypmod AS "baseModifier", typndims AS dimensions,
    typelem AS "elementOid",
    array_remove(ARRAY[typbasetype, typelem], 0::oid)
      || ARRAY(SELECT rngsubtype FROM pg_range r
               WHERE t.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid))
      || ARRAY(SELECT atttypid FROM pg_attribute
               WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped) AS "componentOids",
    ARRAY(SELECT e.oid || '@' || e.xmin FROM pg_enum e WHERE enumtypid = t.oid ORDER BY e.oid)
      || ARRAY(SELECT t.oid || ':' || count(*) FILTER (WHERE NOT attisdropped)
                 || '@' || (array_agg(a.xmin ORDER BY age(a.xmin)))[1]
               FROM pg_attribute a WHERE attrelid = typrelid AND attnum > 0
               HAVING count(*) > 0) AS "textFormatInputs"
  FROM pg_type t JOIN pg_proc p ON p.oid = typoutput
  WHERE t.oid = ANY($1)`;

/** Type modifiers of text and numeric types include a four-byte header. */
const MODIFIER_HEADER_BYTES = 4;

const STRING: ColumnType = { kind: 'string' };
const TEXT: TypeMapping = { type: STRING, format: { kind: 'text' } };

/** The types whose mapping does not depend on the modifier, by output function. */
const PLAIN_TYPES = new Map<string, TypeMapping>([
  ['boolout', { type: { kind: 'boolean' }, format: { kind: 'boolean' } }],
  ['int2out', { type: { kind: 'smallint' }, format: { kind: 'integer' } }],
  ['int4out', { type: { kind: 'int' }, format: { kind: 'integer' } }],
  ['int8out', { type: { kind: 'bigint' }, format: { kind: 'integer' } }],
  ['oidout', { type: { kind: 'bigint' }, format: { kind: 'integer' } }],
  ['float4out', { type: { kind: 'float' }, format: { kind: 'float' } }],
  ['float8out', { type: { kind: 'double' }, format: { kind: 'float' } }],
  ['date_out', { type: { kind: 'date' }, format: { kind: 'date' } }],
  ['byteaout', { type: STRING, format: { kind: 'bytes' } }],
  ['hstore_out', { type: STRING, format: { kind: 'hstore' } }],
  ['point_out', { type: STRING, format: { kind: 'point' } }],
]);

/** Loads source types, including their component types, and maps them to Doris types. */
export class ColumnTypes {
  private readonly rows = new Map<number, TypeRow>();

  constructor(private readonly server: Pick<Server, 'moneyScale' | 'timeZone'>) {}

  async loadTypes(query: Query, oids: number[]): Promise<void> {
    const missingOids = [...new Set(oids)].filter((oid) => !this.rows.has(oid));
    if (missingOids.length === 0) return;
    const rows = await query<TypeRow>(TYPES, [missingOids]);
    for (const row of rows) this.rows.set(row.oid, row);
    await this.loadTypes(
      query,
      rows.flatMap((row) => row.componentOids),
    );
  }

  describeType(
    declared: TypeId,
    declaredDimensions: number,
  ): { type: ColumnType } & Pick<ColumnDetail, 'base' | 'cast' | 'format' | 'textFormatInputs'> {
    const { row, modifier, dimensions } = this.resolveBaseType(declared, declaredDimensions);
    const isOneDimensionalArray = row.output === 'array_out' && dimensions <= 1;
    return {
      ...(isOneDimensionalArray
        ? this.mapArrayType(row, modifier)
        : this.mapScalarType(row, modifier)),
      base: { oid: row.oid, modifier },
      cast: row.cast,
      textFormatInputs: [...new Set(this.getTextFormatInputs(row.oid))],
    };
  }

  private mapArrayType({ elementOid }: TypeRow, arrayModifier: number): TypeMapping {
    const { row, modifier } = this.resolveBaseType({ oid: elementOid, modifier: arrayModifier }, 0);
    const { type, format } = row.output === 'bpcharout' ? TEXT : this.mapScalarType(row, modifier);
    return {
      type: { kind: 'array', element: type },
      format: { kind: 'array', element: format, delimiter: this.getTypeRow(elementOid).delimiter },
    };
  }

  private mapScalarType({ output }: TypeRow, modifier: number): TypeMapping {
    switch (output) {
      case 'numeric_out':
        return modifier < 0 ? TEXT : mapNumericType(modifier - MODIFIER_HEADER_BYTES);
      case 'bpcharout':
        return modifier < 0
          ? TEXT
          : { ...TEXT, type: createTextType(modifier - MODIFIER_HEADER_BYTES, true) };
      case 'timestamp_out':
      case 'timestamptz_out': {
        const precision = modifier < 0 ? 6 : modifier;
        return {
          type: { kind: 'datetime', precision },
          format: { kind: 'timestamp', precision, hasTimeZone: output === 'timestamptz_out' },
        };
      }
      case 'cash_out': {
        const scale = this.server.moneyScale;
        return { type: createDecimalType(19, scale), format: { kind: 'money', scale } };
      }
      case 'bit_out':
        if (modifier === 1) return { type: { kind: 'boolean' }, format: { kind: 'boolean' } };
        return modifier < 0 ? TEXT : { type: STRING, format: { kind: 'bits', length: modifier } };
      default:
        return PLAIN_TYPES.get(output) ?? TEXT;
    }
  }

  private resolveBaseType({ oid, modifier }: TypeId, dimensions: number) {
    let row = this.getTypeRow(oid);
    for (; row.baseOid !== 0; row = this.getTypeRow(row.baseOid)) {
      modifier = row.baseModifier;
      dimensions = Math.max(dimensions, row.dimensions);
    }
    return { row, modifier, dimensions };
  }

  private getTextFormatInputs(oid: number): string[] {
    const { output, textFormatInputs, componentOids } = this.getTypeRow(oid);
    if (output === 'timestamptz_out') return [this.server.timeZone];
    return [
      ...textFormatInputs,
      ...componentOids.flatMap((componentOid) => this.getTextFormatInputs(componentOid)),
    ];
  }

  private getTypeRow(oid: number): TypeRow {
    const row = this.rows.get(oid);
    if (row === undefined) throw new Error(`PostgreSQL has no type with OID ${oid}`);
    return row;
  }
}

/** Since PostgreSQL 15 the scale, 11 signed bits, may be negative or exceed the precision. */
function mapNumericType(modifier: number): TypeMapping {
  const precision = modifier >> 16;
  const scale = ((modifier & 0x7ff) ^ 0x400) - 0x400;
  const fractionDigits = Math.max(scale, 0);
  const type = createDecimalType(Math.max(precision - scale, 0) + fractionDigits, fractionDigits);
  return type.kind === 'decimal' ? { type, format: { kind: 'decimal' } } : TEXT;
}
