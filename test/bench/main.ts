import '../support/environment.ts';
import { cpus, totalmem } from 'node:os';
import { openBench } from './bench.ts';
import { lineOf } from './figures.ts';
import { admit } from './rows/admit.ts';
import { audit } from './rows/audit.ts';
import { bare } from './rows/bare.ts';
import { bombs } from './rows/bombs.ts';
import { bundles } from './rows/bundles.ts';
import { burst, flood } from './rows/bursts.ts';
import { images } from './rows/images.ts';
import { latency } from './rows/latency.ts';
import { copies, namespace } from './rows/namespaces.ts';
import { pin } from './rows/pin.ts';
import { restore } from './rows/restore.ts';
import { scan } from './rows/scan.ts';
import { crowded, ledger, scattered } from './rows/shapes.ts';
import { storm } from './rows/storm.ts';
import { sweep } from './rows/sweep.ts';
import { tenfold } from './rows/tenfold.ts';
import { protect, watch } from './rows/watch.ts';

/** By the cluster that they need, which is stopped before the next starts. The fleet only grows. */
const stages = {
  shapes: { bare, crowded, scattered, ledger },
  none: { bundles, pin, burst, flood },
  sandbox: { images, latency, admit, bombs, restore, protect },
  plane: { copies, namespace },
  fleet: { audit, storm, scan, sweep, watch, tenfold },
};

const names = Object.values(stages).flatMap(Object.keys);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : names;
const unknown = wanted.filter((name) => !names.includes(name));
if (unknown.length > 0) {
  console.error(`There is no row ${unknown.join(', ')}. The rows are ${names.join(', ')}.`);
  process.exit(2);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${cpus().length} × ${cpus()[0].model}, ${memory}, Node ${process.version}`);
const bench = openBench();
for (const [cluster, rows] of Object.entries(stages)) {
  try {
    for (const [name, row] of Object.entries(rows).filter(([name]) => wanted.includes(name))) {
      console.log(`\n${name}`);
      for await (const figure of row(bench)) {
        console.log(lineOf(figure));
        if (!figure.holds) process.exitCode = 1;
      }
      // Each shape has a cluster to itself.
      if (cluster === 'shapes') await bench.release(cluster);
    }
  } finally {
    await bench.release(cluster);
  }
}
