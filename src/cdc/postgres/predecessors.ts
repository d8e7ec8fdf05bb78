import type { PredecessorObjects, Predecessors } from '../source';
import { parseLsn } from './position';
import { getApplicationName, getDefaultNames, Server } from './server';
import { readSlot } from './slot';
import { quoteName } from './sql';
import { readFlushLsn } from './visibility';

/** The slots and publications that jobs with other uids created under their default names. */
export class PostgresPredecessors implements Predecessors {
  constructor(private readonly server: Server) {}

  async describeObjects(uid: string): Promise<PredecessorObjects> {
    const { slot, publicationName } = await this.findObjects(uid);
    // The job may read its own publication through a slot that the user named.
    const activeSlots = await this.server.pool.query<{ confirmed: string | null }>(
      `SELECT confirmed_flush_lsn AS confirmed
       FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
       WHERE application_name = $1`,
      [getApplicationName(uid)],
    );
    const restartLsn = slot?.restart;
    return {
      objects: [
        ...(slot ? [`replication slot ${slot.name}`] : []),
        ...(publicationName ? [`publication ${publicationName}`] : []),
      ],
      retainedLogBytes: restartLsn
        ? Math.max(Number((await readFlushLsn(this.server)) - parseLsn(restartLsn)), 0)
        : undefined,
      hasReader: Boolean(slot?.activePid) || activeSlots.length > 0,
      slotPosition: (slot ?? activeSlots.at(0))?.confirmed ?? undefined,
    };
  }

  async dropObjects(uid: string): Promise<void> {
    const { pool } = this.server;
    const { slot, publicationName } = await this.findObjects(uid);
    // Fails if a reader has connected in the meantime. The publication is then not dropped either.
    if (slot) await pool.query('SELECT pg_drop_replication_slot($1)', [slot.name]);
    if (publicationName) await pool.query(`DROP PUBLICATION ${quoteName(publicationName)}`);
  }

  /** Omits an object that this job names in its spec, as it does after a move. */
  private async findObjects(uid: string) {
    const { server } = this;
    const { slotName, publicationName } = getDefaultNames(uid);
    const slot = slotName === server.slotName ? undefined : await readSlot({ ...server, slotName });
    const publications = await server.pool.query<{ name: string }>(
      'SELECT pubname AS name FROM pg_publication WHERE pubname = $1 AND pubname <> $2',
      [publicationName, server.publicationName],
    );
    return {
      slot: slot?.isCompatible ? { ...slot, name: slotName } : undefined,
      publicationName: publications.at(0)?.name,
    };
  }
}
