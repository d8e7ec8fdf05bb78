import { Converter, InvalidValueError } from '../../values';
import { ByteReader, MalformedDataError } from '../packets';

const MAX_DEPTH = 100;
const COLLECTION = 7;
/** Indexed by the well-known binary (WKB) type code minus 1. */
const TYPES = ['Point', 'LineString', 'Polygon', 'MultiPoint', 'MultiLineString', 'MultiPolygon'];

/** Writes a stored geometry, which is an SRID and well-known binary, as GeoJSON with `srid`. */
export const formatGeometry: Converter = (out, bytes, start, end) => {
  // A NOT NULL column without an assigned value is empty.
  if (start === end) return;
  try {
    const reader = new WkbReader(bytes, start, end);
    const srid = reader.readUint(4);
    out.writeJson(JSON.stringify({ ...reader.readGeometry(0), srid }));
  } catch (error) {
    // Some servers have stored geometries without validating them.
    throw error instanceof MalformedDataError
      ? new InvalidValueError('it is not a valid geometry')
      : error;
  }
};

class WkbReader extends ByteReader {
  private littleEndian = true;

  readGeometry(depth: number): { type: string; coordinates?: unknown; geometries?: unknown } {
    this.littleEndian = this.readUint(1) === 1;
    const type = this.readUint32();
    if (depth > MAX_DEPTH || type < 1 || type > COLLECTION)
      throw new MalformedDataError('geometry');
    if (type !== COLLECTION) {
      return { coordinates: this.readCoordinates(type, depth), type: TYPES[type - 1] };
    }
    return {
      geometries: this.readList(() => this.readGeometry(depth + 1)),
      type: 'GeometryCollection',
    };
  }

  /** A line contains points, a polygon contains lines, and a Multi type contains geometries. */
  private readCoordinates(type: number, depth: number): unknown {
    if (type === 1) return [this.readDouble(), this.readDouble()];
    if (type <= 3) return this.readList(() => this.readCoordinates(type - 1, depth));
    return this.readList(() => this.readGeometry(depth + 1).coordinates);
  }

  private readList(readItem: () => unknown): unknown[] {
    const items = [];
    for (let count = this.readUint32(); count > 0; count--) items.push(readItem());
    return items;
  }

  private readUint32(): number {
    return this.littleEndian ? this.readUint(4) : this.bytes.readUInt32BE(this.skip(4));
  }

  private readDouble(): number {
    const offset = this.skip(8);
    return this.littleEndian ? this.bytes.readDoubleLE(offset) : this.bytes.readDoubleBE(offset);
  }
}
