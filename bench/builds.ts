import { randomUUID } from 'crypto';
import { mkdirSync, readFileSync, symlinkSync } from 'fs';
import { dirname, join } from 'path';
import type { Sandbox } from '../test/stack';

/** A bundle of the worker, with its name in the results. */
export interface Build {
  name: string;
  program: string;
}

export const CURRENT_BUILD: Build = {
  name: 'worker',
  program: join(__dirname, '../dist/streamingjob.js'),
};

/** Matches the value of the constant that limits the loads of `streamingjob run`. */
const LOAD_LIMIT_PATTERN = /(?<=MAX_CONCURRENT_LOADS = )\d+(?=;)/g;

export function readConcurrentLoads({ program }: Build): number {
  const matches = readFileSync(program, 'utf8').match(LOAD_LIMIT_PATTERN) ?? [];
  if (matches.length === 1) return Number(matches[0]);
  throw new Error(
    `${program} has ${matches.length} definitions of MAX_CONCURRENT_LOADS, expected 1`,
  );
}

/** Only the operator can configure the limit, so another value needs a patched copy of `build`. */
export function setConcurrentLoads(build: Build, loadCount: number, sandbox: Sandbox): Build {
  if (readConcurrentLoads(build) === loadCount) return build;
  const directory = `build-${randomUUID()}`;
  mkdirSync(sandbox.resolvePath(directory));
  symlinkSync(
    join(dirname(build.program), '../node_modules'),
    sandbox.resolvePath(`${directory}/node_modules`),
  );
  const code = readFileSync(build.program, 'utf8').replace(LOAD_LIMIT_PATTERN, `${loadCount}`);
  return { ...build, program: sandbox.writeFile(`${directory}/streamingjob.js`, code) };
}
