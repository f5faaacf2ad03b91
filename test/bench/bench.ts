import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../../infra/build/bundle.ts';
import { buildCommand } from '../../infra/build/command.ts';
import { buildFunctions } from '../../infra/build/functions.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { awsTools } from '../aws/support/synth.ts';
import { startShapes } from '../support/shapes.ts';
import { startFleet } from './fleet/fleet.ts';
import { startPlane } from './fleet/plane.ts';

/** What the rows share. Each part is built or started when a row first asks for it. */
export function openBench() {
  // Inside node_modules, so that what the bin leaves out can be found.
  const cache = join(projectRoot, 'node_modules/.cache');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'bench-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));

  const parts = new Map();
  function once(name, make) {
    if (!parts.has(name)) parts.set(name, make());
    return parts.get(name);
  }
  async function release(name) {
    const part = parts.get(name);
    parts.delete(name);
    await (await part?.catch(() => undefined))?.stop();
  }

  return {
    folder,
    once,
    release,
    bin: () => once('bin', () => buildCommand(join(folder, 'bin'))),
    bundles: () => once('bundles', () => buildFunctions(join(folder, 'functions'))),
    node24: () => once('node24', async () => join(await awsTools(), 'node')),
    sandbox: () => once('sandbox', startSandbox),
    shapes: () => once('shapes', startShapes),
    plane: () => once('plane', startPlane),
    fleet: () => once('fleet', startFleet),
  };
}
