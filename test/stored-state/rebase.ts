import assert from 'assert';
import { createHash } from 'crypto';
import type { JobSample, Json } from './sample';
import type { CatalogIds, SourceStep } from './source-history';

// A sample refers to the servers that it was recorded on. A test replays the sample's SQL on a new
// server, and replaces each server-assigned value by the value for the same step or object there.
// No field is added, removed or renamed.

type History = NonNullable<JobSample['source']>;
type Position = Record<string, string>;

/** PostgreSQL's built-in objects have the same OID on every server. */
const FIRST_USER_OID = 16384;

/** Returns `state` with the positions and catalog IDs of `replayed` instead of `recorded`. */
export function rebaseState(state: Json, recorded: History, replayed: History): Json {
  const rebaseJson = (json: string) =>
    JSON.parse(json, (key, value) => {
      if (value?.systemId || value?.server) {
        return rebasePosition(value, recorded.steps, replayed.steps);
      }
      const isPostgresTable = key === 'source' && recorded.catalogIds;
      return isPostgresTable ? rebaseTable(value, recorded.catalogIds, replayed.catalogIds) : value;
    });
  return {
    ...state,
    checkpoint: rebaseJson(JSON.stringify(state.checkpoint)),
    catalog: JSON.stringify(rebaseJson(state.catalog)),
  };
}

const getOffset = ({ lsn, pos }: Position) => Number(lsn ?? pos);

function rebasePosition(position: Position, recorded: SourceStep[], replayed: SourceStep[]) {
  const offset = position.gtids
    ? getOffset(recorded.find(({ end }) => end.gtids === position.gtids).end)
    : getOffset(position);
  const index = recorded.filter(({ end }) => getOffset(end) <= offset).length - 1;
  const values = { ...replayed[index].end };
  const isInsideStep = index + 1 < recorded.length && offset > getOffset(recorded[index + 1].start);
  if (isInsideStep) values.lsn = String(rebaseInnerOffset(offset, recorded, replayed));
  if (position.xa) {
    const transactions = JSON.parse(position.xa).map(([key, , start]) => [
      key,
      values.file,
      rebaseInnerOffset(start, recorded, replayed),
    ]);
    values.xa = JSON.stringify(transactions);
  }
  return Object.fromEntries(
    Object.entries(position).map(([key, old]) => [key, values[key] ?? old]),
  );
}

/**
 * For an offset inside a step. The result is exact in a binlog, whose events have the same lengths
 * on both servers. In the WAL it is only inside the same step, which suffices for comparisons.
 */
function rebaseInnerOffset(offset: number, recorded: SourceStep[], replayed: SourceStep[]): number {
  const index = recorded.findIndex(({ end }) => getOffset(end) > offset);
  const { start, end } = replayed[index];
  return Math.min(getOffset(start) + offset - getOffset(recorded[index].start), getOffset(end) - 1);
}

function rebaseTable(table: Json, recorded: CatalogIds, replayed: CatalogIds): Json {
  const mapId = (kind: keyof CatalogIds, id: number | string) => {
    const name = Object.keys(recorded[kind]).find((key) => recorded[kind][key] === String(id));
    assert(name in replayed[kind], `The sample's ${kind} do not include ${id}`);
    return Number(replayed[kind][name]);
  };
  const mapOid = (oid: number | string) => (oid < FIRST_USER_OID ? oid : mapId('oids', oid));
  const mapOidAndXid = (text: string) =>
    text.replace(/^(\d+)@(\d+)$/, (_, oid, xid) => `${mapOid(oid)}@${mapId('xids', xid)}`);

  const { detail, columns } = table;
  detail.oid = mapOid(detail.oid);
  detail.file = mapOid(detail.file);
  detail.membership &&= String(mapOid(detail.membership));
  detail.partitions &&= Object.fromEntries(
    Object.entries<string>(detail.partitions).map(([oid, text]) => [
      mapOid(oid),
      mapOidAndXid(text),
    ]),
  );
  for (const { detail } of columns) {
    detail.declared.oid = mapOid(detail.declared.oid);
    detail.base.oid = mapOid(detail.base.oid);
    detail.version = mapId('xids', detail.version);
    detail.spelling = detail.spelling.map(mapOidAndXid);
  }
  return table;
}

/** The digest in the ledger's claim for `spec.sql`, as version 1 defines it. It covers the source's port. */
export function getClaimDigest({ sql, source: { s3, mysql, postgres } }: Json): string {
  const database = mysql ?? postgres;
  const origin = database
    ? [database.jdbcUrl, database.database, database.schema, database.table]
    : [s3.endpoint, s3.uri];
  return createHash('sha256')
    .update(JSON.stringify([origin, sql]))
    .digest('hex')
    .slice(0, 16);
}
