import { createHash } from 'crypto';
import { parseServerIdRange } from '../../api/rules';
import { StallError } from '../../common/errors';
import type { ReplicaIdentity } from './binlog/stream';
import type { MysqlServer } from './server';

/** Above typical manually assigned server IDs. Derived IDs still fit a signed 32-bit integer. */
const MIN_DERIVED_ID = 2 ** 30;

/** Picks the first ID in `serverId`, or one derived from `jobUid`, that is not listed as in use. */
export async function chooseReplicaIdentity(
  server: MysqlServer,
  jobUid: string,
  serverId: string | undefined,
): Promise<ReplicaIdentity> {
  const digest = createHash('sha256').update(jobUid).digest();
  const name = `streamingjob-${digest.toString('hex', 0, 8)}`;
  const derivedId = MIN_DERIVED_ID + (digest.readUInt32BE() % MIN_DERIVED_ID);
  const [firstId, lastId] =
    serverId === undefined ? [derivedId, derivedId] : parseServerIdRange(serverId);

  const ownersById = new Map([[Number(server.variables.server_id), 'the source itself']]);
  const replicas = await server
    .query<Record<string, string>>(server.hasReplicaSyntax ? 'SHOW REPLICAS' : 'SHOW SLAVE HOSTS')
    .catch((error: unknown) => {
      // MariaDB lists replicas only for administrators.
      if (error instanceof StallError) return [];
      throw error;
    });
  for (const { Host: host, Server_id: id, Server_Id: newId } of replicas) {
    if (host !== name) ownersById.set(Number(id ?? newId), host ? `replica ${host}` : 'a replica');
  }
  for (let id = firstId; id <= lastId; id++) {
    if (!ownersById.has(id)) return { serverId: id, name };
  }
  throw new StallError(
    'ServerIdInUse',
    `Server ID ${firstId} is in use by ${ownersById.get(
      firstId,
    )}. Set source.mysql.serverId to a free ID or range.`,
  );
}
