"""How closely each kind of fitted model goes in as a source: python -m benchmarks.models"""
