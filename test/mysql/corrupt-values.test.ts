// Tests the binlog's nested formats, which corruption of a whole event rarely reaches.
import { expect, test } from 'vitest';
import { deflateRawSync } from 'zlib';
import { JsonWriter } from '../../src/cdc/json-writer';
import { decompressTransaction } from '../../src/cdc/mysql/binlog/compression';
import { HEADER_BYTES } from '../../src/cdc/mysql/binlog/events';
import { MalformedDataError } from '../../src/cdc/mysql/packets';
import { createBinaryJsonFormatter } from '../../src/cdc/mysql/values/binary-json';
import { formatGeometry } from '../../src/cdc/mysql/values/geometry';
import { createDecompressingConverter } from '../../src/cdc/mysql/values/mariadb';
import { Converter, InvalidValueError } from '../../src/cdc/values';
import { generateByteMutations } from '../support/mutations';

const parseHex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');

const createFormatter = (convert: Converter) => (bytes: Buffer) => {
  const out = new JsonWriter();
  convert(out, bytes, 0, bytes.length);
  return out.bytes.toString('utf8', 0, out.length);
};
const formatJson = createFormatter(
  createBinaryJsonFormatter({ integralSuffix: '.0', encodesVarString: true, lineBreak: '\\n' }),
);
/** The frame stays intact: zstd can loop on a corrupt one, which the event checksum rejects. */
const decompressWithFields = (fields: Buffer) => {
  const event = Buffer.concat([Buffer.alloc(HEADER_BYTES), fields, parseHex(ZSTD_FRAME)]);
  return Buffer.concat([...decompressTransaction(event)]).toString('latin1');
};

/** Two events with a total of 267 bytes. */
const ZSTD_FRAME =
  '28b52ffd006895030072c51119902b1dffff7f62dbd6dbb4683cdef7376db0d9dd41dcccd23fe7f96df3bf9fd9ecc' +
  'defe7bf50b0b69144161c585c6595b9b68407394da41c85c6b109db700b9144cf8de40504102050a272d701551677' +
  '7036467d486f36cac152c45745101460977146edb108938bdb5c1621ee15';
const ONE = '000000000000f03f';

test.each([
  [
    'JSON document',
    parseHex(`00 0100 2300 0b000100 020c00 61 0300 1700 050100 0c0d00 0b0f00 0178 ${ONE}`),
    formatJson,
    '{"a": [1, "x", 1.0]}',
  ],
  ['JSON decimal', parseHex('0f f6 04 0301 8c05'), formatJson, '12.5'],
  ['JSON date', parseHex('0f 0c 08 000000000042ad19'), formatJson, '"2022-07-01 00:00:00.000000"'],
  [
    'geometry',
    parseHex(`00000000 01 07000000 01000000 01 02000000 01000000 ${ONE} ${ONE}`),
    createFormatter(formatGeometry),
    '[[1,1]]',
  ],
  [
    'COMPRESSED value',
    Buffer.concat([parseHex('89 c8'), deflateRawSync('ab'.repeat(100))]),
    createFormatter(createDecompressingConverter((out, ...value) => out.writeUtf8String(...value))),
    'abab',
  ],
  ['compressed transaction', parseHex('020100 0303fc0b01 00'), decompressWithFields, 'lazy dog'],
  [
    'compressed transaction without a declared size',
    parseHex('020100 00'),
    decompressWithFields,
    'lazy dog',
  ],
])(
  'a corrupt %s produces bounded output or is rejected as malformed',
  (_, sample, read, expected) => {
    expect(read(sample)).toContain(expected);
    const failures = generateByteMutations(sample, 500).flatMap((bytes) => {
      try {
        return read(bytes).length < 1 << 20 ? [] : `${bytes.toString('hex')} is too long`;
      } catch (error) {
        const isKnown = error instanceof MalformedDataError || error instanceof InvalidValueError;
        return isKnown ? [] : `${bytes.toString('hex')} ended in ${error}`;
      }
    });
    expect(failures.slice(0, 3)).toEqual([]);
  },
);
