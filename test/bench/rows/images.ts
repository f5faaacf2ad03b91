import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { parseConfig } from '../../../events/config/config.ts';
import { lookUpPinnable } from '../../../functions/shared/pins/answers.ts';
import { parseReference } from '../../../functions/shared/images/reference.ts';
import { createResolver } from '../../../functions/shared/images/resolver.ts';
import { bounded, ratio } from '../figures.ts';
import { alternate, median, range, timed } from '../measure.ts';

export async function* images(bench) {
  const { registry, pushImage, tools, directory } = await bench.sandbox();
  const tags = range(100).map((index) => `${registry}/team/app-${index}:1`);
  const digests = await pMap(tags, (tag) => pushImage(tag), { concurrency: 4 });
  const { registries } = parseConfig({ registries: { insecure: [registry] } });
  function check(index, digest) {
    if (digest !== digests[index]) throw new Error(`${tags[index]} resolved to ${digest}`);
  }

  /** With no connection and no answer kept. As for a pin, each tag's digest is confirmed too. */
  async function resolve() {
    const { lookUp } = createResolver({ registries });
    async function one(position) {
      const index = position % tags.length;
      const reference = parseReference(tags[index]);
      check(index, (await lookUpPinnable(reference, lookUp)).digest);
    }
    await Promise.all(range(1000).map(one));
  }
  function crane() {
    for (const [index, tag] of tags.entries())
      check(index, execFileSync(tools.crane, ['digest', tag], { encoding: 'utf8' }).trim());
  }

  const logged = () => readFileSync(join(directory, 'crane.log'), 'utf8').split('\n').slice(0, -1);
  const before = logged().length;
  await resolve();
  const requests = logged().slice(before);
  const heads = requests.filter((line) => line.includes('HEAD '));
  if (heads.length === 0) throw new Error("The registry's log shows no request");
  yield bounded('HEADs for 100 tags and 100 digests', heads.length, 200);
  yield bounded('other requests', requests.length - heads.length, 0);

  const contenders = [resolve, crane].map((work) => () => timed(work));
  const [ours, baseline] = (await alternate(contenders, { rounds: 7, warmUp: 1 })).map(median);
  yield ratio('1,000 references', ours, baseline, 0.2);
}
