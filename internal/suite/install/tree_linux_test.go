package install

import (
	"archive/zip"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// files returns the module's files as they are now, committed or not. Like a module
// zip, it leaves out nested modules and whatever is not a plain file.
func files(t *testing.T) map[string]string {
	t.Helper()
	tree, all := os.DirFS(checkout), map[string]string{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := fs.Stat(tree, path.Join(name, "go.mod")); err == nil || strings.HasPrefix(entry.Name(), ".") {
				return fs.SkipDir
			}
		} else if entry.Type().IsRegular() && name != ".git" {
			content, err := fs.ReadFile(tree, name)
			all[name] = string(content)
			return err
		}
		return nil
	}))
	return all
}

func copyTree(t *testing.T, dir string) {
	t.Helper()
	for name, content := range files(t) {
		writeFile(t, filepath.Join(dir, name), content)
	}
}

// publish writes one version of the module into dir, as a proxy serves it.
func publish(t *testing.T, dir string) {
	t.Helper()
	all := files(t)
	var zipped strings.Builder
	archive := zip.NewWriter(&zipped)
	for name, content := range all {
		w, err := archive.Create(module + "@" + version + "/" + name)
		require.NoError(t, err)
		_, err = io.WriteString(w, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())

	writeFile(t, filepath.Join(dir, "list"), version+"\n")
	writeFile(t, filepath.Join(dir, version+".info"), `{"Version": "`+version+`"}`)
	writeFile(t, filepath.Join(dir, version+".mod"), all["go.mod"])
	writeFile(t, filepath.Join(dir, version+".zip"), zipped.String())
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
}
