- id: trustlayer-verify
  name: trustlayer verify
  description: Verify signed envelopes. Give the paths and --trust FILE in args.
  entry: trustlayer verify --quiet
  language: python
  # All are judged together on every commit: a revocation, a deleted file or a change of trust
  # alters the verdict on files that were not touched.
  pass_filenames: false
  always_run: true
