<!DOCTYPE qgis [
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Missing" filter="change = 'missing'"/>
      <rule symbol="1" label="Changed" filter="change = 'changed'"/>
      <rule symbol="2" label="New" filter="change = 'new'"/>
      <rule symbol="3" label="Moved" filter="change = 'moved'"/>
      <rule symbol="4" label="Not covered this time" filter="change = 'not_covered'"/>
      <rule symbol="5" label="In doubt" filter="doubt IS NOT NULL"/>
      <rule symbol="6" label="Contradicts a record" filter="change = 'contradicted'"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="4"><prop k="name" v="cross_fill"/><prop k="size" v="4.6"/><prop k="color" v="#cc3311"/><prop k="angle" v="45"/>&edge;</layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="3"><prop k="name" v="diamond"/><prop k="size" v="4"/><prop k="color" v="#ee7733"/>&edge;</layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="2"><prop k="name" v="cross_fill"/><prop k="size" v="4.2"/><prop k="color" v="#009988"/>&edge;</layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="circle"/><prop k="size" v="3"/><prop k="color" v="#0077bb"/>&edge;</layer></symbol>
      <symbol name="4" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="3.2"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.5"/></layer></symbol>
      <symbol name="5" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="6.4"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
      <symbol name="6" type="marker"><layer class="SimpleMarker" pass="3"><prop k="name" v="triangle"/><prop k="size" v="4"/><prop k="color" v="#aa3377"/>&edge;</layer></symbol>
    </symbols>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="2500">
        <settings>
          <text-style fieldName="if(change = 'not_covered', concat(round(measure_to_m - measure_from_m) || ' m ', 'not covered'), replace(if(change = 'changed', concat(old_value, ' → ', new_value), regexp_replace(layer, 's$', '') || ' ' || change), '_', ' '))" isExpression="1" fontSize="8.5" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="0" dist="3" priority="6" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
