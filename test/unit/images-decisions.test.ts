import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { pinAtAdmission } from '../../functions/pin-images/admission.ts';
import { askAbout } from '../../functions/shared/pins/answers.ts';
import { choose } from '../../functions/pin-images/choose.ts';
import { imageFields } from '../../functions/shared/pins/fields.ts';
import { skew } from '../../functions/shared/pins/findings.ts';
import { imageVariables } from '../../functions/pin-images/findings.ts';
import { digestInImageId } from '../../functions/shared/pins/running.ts';
import { groupsOf, targetsOf } from '../../functions/shared/pins/targets.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { progressOf } from '../../functions/shared/rollouts/progress.ts';
import { workload } from '../support/manifests.ts';

/** Digests go by one hex digit here. */
const digest = (letter) => `sha256:${letter.repeat(64)}`;
const spelt = (text) => text.replace(/@(\w)$/, (_, letter) => `@${digest(letter)}`);
const noNames = { env: [], args: [] };

function subjectOf(images, pin = undefined, env = undefined) {
  const containers = images.map((image, index) => ({
    name: `c${index}`,
    image: spelt(image),
    env,
  }));
  const object = workload('Deployment', 'shop', 'web', { pod: { containers } });
  const record = pin && { version: 1, pins: { 'containers/c0': spelt(pin) } };
  return {
    object,
    ...targetsOf(object, imageFields(object.spec.template.spec, noNames), { record }),
  };
}

/** `a`, `b` and `c` are indexes, of which `a` and `c` share an image. `e` cannot be looked up. */
const members = { a: ['1', '2'], b: ['3', '4'], c: ['1', '5'], 1: [], 3: [], 4: [] };

function registryWith(tagged) {
  return {
    async lookUp(reference) {
      const letter = reference.digest?.at(-1) ?? tagged;
      const listed = members[letter];
      if (!listed) return { found: false, cause: letter === 'e' ? 'down' : 'missing', message: '' };
      return {
        found: true,
        digest: digest(letter),
        isIndex: listed.length > 0,
        members: listed.map(digest),
      };
    },
  };
}

test.each([
  ['what the pods run', { running: 'a' }, 'a'],
  ["the tag's, when no pod runs", {}, 'b'],
  ["the tag's, when the registry does not confirm the pods'", { running: 'f' }, 'b'],
  ["the index, when pods name one platform's image of it", { running: '34' }, 'b'],
  ["an index, never an old platform's image", { running: '1' }, 'b'],
  ['an old image of a repository without indexes', { running: '1', tagged: '3' }, '1'],
  ["the tag's, when the pods disagree", { running: 'ab', isSkewed: true }, 'b'],
  ['one of two indexes that share an image', { running: 'ac' }, 'a'],
  ['what the pods run, when the tag is gone', { running: 'a', tagged: 'f' }, 'a'],
  ["nothing, when the pods' digest cannot be checked", { running: 'e' }, 'failed'],
  ['the recorded digest, for the same tag', { pin: 'app:1@a', running: 'b' }, 'a'],
  ["the tag's, when the recorded digest is gone", { pin: 'app:1@f' }, 'b'],
  ["the tag's, for a new tag before our digest", { images: ['app:2@a'], pin: 'app:1@a' }, 'b'],
  [
    "the user's digest for another spelling",
    { images: ['docker.io/app:1', 'app:1@c'], follows: true },
    'c',
  ],
  ["the tag's, when following", { images: ['app:1@a'], pin: 'app:1@a', follows: true }, 'b'],
  ["the tag's, when our digest is lost", { images: ['app:1@f'], pin: 'app:1@f' }, 'b'],
  ['nothing, when ours is not answered for', { images: ['app:1@e'], pin: 'app:1@e' }, 'failed'],
  [
    'nothing, when the tag is lost too',
    { images: ['app:1@f'], pin: 'app:1@f', tagged: 'f' },
    'failed',
  ],
  ["nothing, when the user's digest is lost", { images: ['app:1@f'] }, 'none'],
  ['our digest, when holding', { images: ['app:1@a'], pin: 'app:1@a' }, 'a'],
])('chooses %s', async (_, given, expected) => {
  const { images = ['app:1'], pin, running = '', tagged = 'b', follows = false } = given;
  const { object, targets } = subjectOf(images, pin);
  const question = { group: groupsOf(targets)[0], follows, running: [...running].map(digest) };
  const answers = await askAbout(question, registryWith(tagged), {});
  const choice = choose(question, answers);
  expect(choice.digest?.at(-1) ?? choice.outcome).toBe(expected);
  expect(skew(object, { ...question, answers })).toHaveLength(given.isSkewed ? 1 : 0);
});

test.each([
  ['app:1@a', 'ours'],
  ['app:1', 'open'],
  ['app:2@a', 'open'],
  ['app:1@b', 'theirs'],
  ['app@a', 'theirs'],
  ['mirror.example/app:1@a', 'theirs'],
])('takes %s, after our pin app:1@a, as %s', (image, standing) => {
  expect(subjectOf([image], 'app:1@a').targets).toMatchObject([{ standing }]);
});

test.each([
  [`a.example/app@${digest('a')}`, digest('a')],
  [`docker-pullable://app@${digest('a')}`, digest('a')],
  [digest('a'), undefined],
  ['', undefined],
])('reads the image ID "%s"', (imageId, expected) => {
  expect(digestInImageId(imageId)).toBe(expected);
});

test("suggests only a variable that equals its container's image", () => {
  const env = [
    { name: 'SELF', value: 'app:1' },
    { name: 'CACHE', value: 'redis:6379' },
  ];
  const findings = imageVariables({
    ...subjectOf(['app:1'], undefined, env),
    settings: { names: noNames },
  });
  expect(findings).toMatchObject([
    { fix: expect.arrayContaining(['kubetender.io/image-env=SELF']) },
  ]);
});

test.each([
  [{}, {}, 'settled'],
  [{}, { observedGeneration: 1 }, 'rolling'],
  [{}, { updatedReplicas: 1 }, 'rolling'],
  [{}, { replicas: 3 }, 'rolling'],
  [{}, { availableReplicas: 1 }, 'unhealthy'],
  [{ paused: true }, {}, 'paused'],
  [{ replicas: 0 }, { availableReplicas: 0 }, 'settled'],
])('judges a Deployment with %j and %j to be %s', (spec, status, expected) => {
  const counts = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2 };
  const object = workload('Deployment', 'shop', 'web', { replicas: 2, spec });
  expect(
    progressOf({ ...object, metadata: { generation: 2 }, status: { ...counts, ...status } }),
  ).toBe(expected);
});

test('only appends digests at admission, one for each tag, and the same ones for the same manifest', async () => {
  const image = fc.constantFrom('app', 'app:latest', 'app:1', 'x.example/app:1', spelt('own:1@c'));
  const container = fc.record({ image, variable: image, flag: image });
  const config = parseConfig({
    defaults: { 'pin-images': 'follow', 'image-env': '*', 'image-args': '*' },
  });
  const valuesOf = (object) =>
    imageFields(object.spec.template.spec, { env: ['*'], args: ['*'] }).map(({ value }) => value);
  async function admitted(manifest, old, tagged) {
    const draft = copyOf(manifest);
    await pinAtAdmission({
      draft,
      old,
      config,
      images: registryWith(tagged),
      warn: () => undefined,
    });
    return draft;
  }

  await fc.assert(
    fc.asyncProperty(
      fc.array(container, { minLength: 1 }),
      fc.array(image),
      fc.constantFrom('b', 'e'),
      async (parts, mounted, later) => {
        const containers = parts.map(({ image, variable, flag }, index) => ({
          name: `c${index}`,
          image,
          env: [{ name: 'IMAGE', value: variable }],
          args: [`--image=${flag}`, '--image', variable],
        }));
        const volumes = mounted.map((reference, index) => ({
          name: `v${index}`,
          image: { reference },
        }));
        const manifest = workload('Deployment', 'shop', 'web', { pod: { containers, volumes } });
        const first = await admitted(manifest, undefined, 'a');
        expect(valuesOf(first)).toHaveLength(parts.length * 4 + mounted.length);
        expect(valuesOf(first)).toEqual(
          valuesOf(manifest).map((value) => (value.includes('@') ? value : spelt(`${value}@a`))),
        );
        expect(await admitted(manifest, first, later)).toEqual(first);
      },
    ),
    { seed: 20260302, numRuns: 100 },
  );
});
